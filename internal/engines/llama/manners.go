package llama

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/engines/promtext"
)

const (
	// llama-server notices that a waiting client has gone only during a whole second with no other
	// request. That applies to a client in the queue, and to one whose reply is not streamed.
	silence = 1100 * time.Millisecond
	// Newer builds are worth reading every round, so they are given that second only this often.
	silenceEvery = 5 * time.Second
	// gentleBuild is the oldest build seen to answer during a batch, and to sleep although /metrics is read.
	// One that does not tell its number is treated as older.
	gentleBuild = 11669
)

func mannersOf(p props, on endpoints) engines.Manners {
	digits, _, _ := strings.Cut(strings.TrimPrefix(p.Build, "b"), "-")
	build, _ := strconv.Atoi(digits)
	canSleep := p.Sleeping != nil
	if build < gentleBuild {
		return engines.Manners{Silence: silence, KeepsAwake: canSleep}
	}
	keepsAwake := canSleep && !on.noSlots
	return engines.Manners{Silence: silence, SilenceEvery: silenceEvery, KeepsAwake: keepsAwake, CanGlance: keepsAwake && !on.noMetrics}
}

// Manners implements engines.Delicate.
func (w *watcher) Manners(model string) engines.Manners { return w.endpoints(model).manners }

// Glance implements engines.Delicate, from /metrics.
func (w *watcher) Glance(ctx context.Context, model string) (glance engines.Glance, err error) {
	wanted := func(name []byte) bool { return bytes.HasPrefix(name, []byte("llamacpp:")) }
	take := func(p promtext.Point) {
		switch strings.TrimPrefix(p.Name, "llamacpp:") {
		case "requests_processing", "requests_deferred":
			glance.Busy = glance.Busy || p.Value > 0
		case "n_decode_total", "prompt_tokens_total", "tokens_predicted_total":
			glance.Progress += p.Value
		}
	}
	parse := func(body io.Reader, _ http.Header) error { return promtext.Scan(body, wanted, take) }
	err = w.client.Read(ctx, http.MethodGet, "/metrics"+w.endpoints(model).query, nil, parse)
	return glance, err
}
