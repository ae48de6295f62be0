package requests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"llmtop/internal/maybe"
	"llmtop/internal/monitor/requests"
	"llmtop/test/lab"
)

func TestEachRequestToLlamaSwapIsOneRow(t *testing.T) {
	program := os.Getenv("LLMTOP_LLAMA_SWAP")
	if program == "" {
		t.Skip("the lab cannot install llama-swap: set LLMTOP_LLAMA_SWAP to its path")
	}
	t.Parallel()
	if !lab.Isolated(t) {
		return
	}
	config := filepath.Join(t.TempDir(), "config.yaml")
	command := fmt.Sprintf("%s -m %s -t 1 -c 4096 --port ${PORT}", lab.NewestLlama.Path(t), lab.Tiny.Path(t))
	lab.Check(t, os.WriteFile(config, fmt.Appendf(nil, "models:\n  chat: {cmd: '%s'}\n", command), 0o600))
	lab.Start(t, lab.Command{Args: []string{program, "-config", config, "-listen", "127.0.0.1:9292"}})
	client := &lab.Client{URL: "http://127.0.0.1:9292", Model: "chat"}
	lab.Until(t, "llama-swap to answer", func() bool {
		status, _ := client.Get(t, "/running")
		return status == http.StatusOK
	})
	client.Generate(t, lab.Request{Tokens: 1}).Wait(t)
	w := watch(t, lab.NewUser(t), "--interval", "250ms", client.URL)

	replies := []int{2, 3, 900, 4, 5, 6, 60, 7}
	for i, tokens := range replies {
		client.Generate(t, lab.Request{Tokens: tokens, Prompt: lab.Prompt(20+i, 1), Whole: i%2 == 1}).Wait(t)
	}
	untilEnded(t, w, len(replies))
	for range 16 { // a row that found no entry comes this late
		w.Next(t)
	}
	rows := ended(w.Seen)
	for i, tokens := range replies {
		if row := byTokens(t, rows, tokens); row.State != requests.Done || maybe.Value(row.PromptTokens) != int64(21+i) {
			t.Errorf("a prompt of %d tokens: %s", 21+i, lab.JSON(row))
		}
	}
	if len(rows) != len(replies) {
		t.Errorf("%d rows for %d requests: %s", len(rows), len(replies), lab.JSON(rows))
	}
}
