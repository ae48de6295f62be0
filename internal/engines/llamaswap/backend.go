package llamaswap

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-shellwords"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

const (
	// patience bounds the wait for a backend, so that a hung one costs only its own figures.
	patience = time.Second
	// retryAfter is the pause before an unknown or unreachable backend is asked again, so as not to fill its log.
	retryAfter = 30 * time.Second
)

// backend is the server behind one model. It is asked directly: llama-swap
// would count a request that it passes on as use, and keep the model loaded.
type backend struct {
	process
	engines []engines.Engine
	// launch is nil where the command is not that of a known engine.
	launch *engines.Launch
	// client is nil where the backend is not to be asked.
	client *engines.Client
	retry  time.Time

	mu      sync.Mutex
	watcher engines.Watcher
	// model is the backend's last account of its model.
	model sample.Model
}

func newBackend(p process, front engines.Endpoint, known []engines.Engine) *backend {
	b := &backend{process: p, engines: known, model: sample.Model{Health: sample.Ready}}
	args := words(p.Command)
	for _, engine := range known {
		if launch, ok := engine.Launch(args, nil); ok {
			b.launch = &launch
			break
		}
	}
	address, err := reach(front.URL, p.Address)
	switch {
	case err != nil:
		b.model.Notes = unread(err.Error())
	case b.launch != nil && b.launch.SleepAfter > 0:
		// Asking would wake it, so only its process can show whether it is busy.
	default:
		// The API key is llama-swap's, so it is not sent to the backend.
		b.client = engines.NewClient(engines.Endpoint{URL: address, Insecure: front.Insecure, Dial: front.Dial})
	}
	return b
}

func unread(why string) []sample.Note {
	return []sample.Note{{Code: sample.NoteBackendUnread, Message: "Its backend is not read: " + why + "."}}
}

// words splits a command as llama-swap does: comments and line ends count for nothing.
func words(command string) []string {
	var lines []string
	for line := range strings.Lines(command) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, strings.TrimSuffix(line, `\`))
		}
	}
	args, _ := shellwords.Parse(strings.Join(lines, " ")) // one that cannot be split tells nothing
	return args
}

// reach is a backend's base URL, if that is on the host where we reach llama-swap.
func reach(front, backend string) (string, error) {
	to, err := url.Parse(backend)
	isHTTP := err == nil && (to.Scheme == "http" || to.Scheme == "https")
	if !isHTTP || to.Hostname() == "" {
		return "", errors.New("llama-swap tells its address from version 186")
	}
	from, err := url.Parse(front)
	if err != nil {
		return "", err
	}
	here := from.Scheme == "unix" || loopback(from.Hostname())
	switch {
	case loopback(to.Hostname()) && !here:
		return "", errors.New("it listens only on that machine, which ssh://HOST can watch")
	case !loopback(to.Hostname()) && !strings.EqualFold(to.Hostname(), from.Hostname()):
		return "", errors.New("it is on another host, so name " + text.Clean(to.Host) + " as a target")
	}
	return to.Scheme + "://" + to.Host + strings.TrimSuffix(to.EscapedPath(), "/"), nil
}

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return ip.Unmap().IsLoopback() || ip.IsUnspecified()
}

func (b *backend) status(ctx context.Context) sample.Model {
	if b.State == "ready" && b.client != nil && time.Now().After(b.retry) {
		b.refresh(ctx)
	}
	model := b.model
	model.Name = b.Model
	if address, err := url.Parse(b.Address); err == nil {
		model.Port, _ = strconv.Atoi(address.Port())
	}
	if b.State == "starting" {
		model.Health = sample.Loading
	}
	if b.launch != nil {
		model.File, model.Settings = cmp.Or(b.launch.File, model.File), &b.launch.Settings
	}
	return model
}

func (b *backend) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	watcher, model, err := b.ask(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return
	case err != nil:
		b.retry = time.Now().Add(retryAfter)
		why := b.client.Explain(err)
		if engines.Denied(err) {
			why = "it wants a key of its own, so name " + text.Clean(b.client.URL) + " as a target"
		}
		watcher, model = nil, sample.Model{Health: sample.Ready, Notes: unread(why)}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watcher, b.model = watcher, model
}

func (b *backend) ask(ctx context.Context) (watcher engines.Watcher, model sample.Model, err error) {
	watcher = b.watcher
	if watcher == nil {
		watcher, err = b.recognise(ctx)
		if err != nil {
			return nil, model, err
		}
	}
	status, err := watcher.Status(ctx)
	if err != nil {
		return nil, model, err
	}
	if status.Health == sample.Loading {
		return watcher, sample.Model{Health: sample.Loading}, nil
	}
	if len(status.Models) != 1 {
		return nil, model, errors.New("it does not serve one model")
	}
	model = status.Models[0]
	// Through a tunnel or a container's published port, the backend's address leads elsewhere.
	if b.launch != nil && b.launch.File != "" && model.File != "" && filepath.Base(b.launch.File) != filepath.Base(model.File) {
		return nil, model, errors.New("another server answers at its address")
	}
	return watcher, model, nil
}

func (b *backend) recognise(ctx context.Context) (engines.Watcher, error) {
	var failed error
	for _, engine := range b.engines {
		is, err := engine.Recognise(ctx, b.client)
		if is {
			return engine.Watch(b.client), nil
		}
		failed = cmp.Or(failed, err)
	}
	return nil, cmp.Or(failed, errors.New("it is of a kind that shows no activity"))
}

func (b *backend) activity(ctx context.Context) (sample.Activity, error) {
	b.mu.Lock()
	watcher, name := b.watcher, b.model.Name
	b.mu.Unlock()
	if watcher == nil {
		return sample.Activity{}, errors.New("its backend is not read")
	}
	return watcher.Activity(ctx, name)
}
