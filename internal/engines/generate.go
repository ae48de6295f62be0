package engines

import (
	"context"
	"errors"
	"strings"
	"time"

	"llmtop/internal/pause"
	"llmtop/internal/sample"
)

// ErrLoading is the error of a server that cannot answer yet.
var ErrLoading = errors.New("is still loading its model")

// Generator is an Engine with its own way to generate. Any other is driven
// through the OpenAI API.
type Generator interface {
	Drive(c *Client) Driver
}

// Driver puts load on one server. Its methods may run at the same time.
type Driver interface {
	// Models lists what the server offers, and loads nothing.
	Models(ctx context.Context) ([]Offer, error)
	// Describe tells of a model that has answered a request.
	Describe(ctx context.Context, model string) (Facts, error)
	// Stream calls token as each piece of the reply arrives, thinking included.
	// A stream that ends early or holds an error is an error.
	Stream(ctx context.Context, r Request, token func()) (Reply, error)
}

// TokenCounter is a Driver that can count a Prompt's tokens without running it.
type TokenCounter interface {
	CountTokens(ctx context.Context, model, prompt string) (int64, error)
}

// Holder is a Driver whose server holds only some of its models at a time, so that asking for one can evict another.
type Holder interface {
	// Loaded fails with errors.ErrUnsupported where the server turns out to keep one model.
	Loaded(ctx context.Context) ([]Resident, error)
}

// Loader is a Holder whose server loads and unloads models as asked.
type Loader interface {
	Holder
	Load(ctx context.Context, r Resident) error
	// Unload returns once the model has gone. It fails with errors.ErrUnsupported on a server too old for that.
	Unload(ctx context.Context, model string) error
}

// Tuner is a Loader whose requests say how a model is loaded: with what context and
// options. A request with other ones than the loaded model's loads it again.
type Tuner interface {
	Loader
	// Options reads a loaded model's from the flags of its runner. It reports false where they do not show.
	Options(r Resident, flags []string) (RunnerOptions, bool)
}

// LoadOptions are what a Tuner's model is loaded with; nil leaves one to the server.
type LoadOptions struct {
	GPULayers, MainGPU, Threads, Drafts, Batch *int64
	Mmap                                       *bool
}

// Toward adds the wanted value of each option that the model was loaded without.
func (o LoadOptions) Toward(want, got LoadOptions) LoadOptions {
	correct(&o.GPULayers, want.GPULayers, got.GPULayers)
	correct(&o.MainGPU, want.MainGPU, got.MainGPU)
	correct(&o.Threads, want.Threads, got.Threads)
	correct(&o.Drafts, want.Drafts, got.Drafts)
	correct(&o.Batch, want.Batch, got.Batch)
	correct(&o.Mmap, want.Mmap, got.Mmap)
	return o
}

func correct[T comparable](option **T, want, got *T) {
	if want == nil {
		return
	}
	if got == nil || *got != *want {
		*option = want
	}
}

// RunnerOptions are what a runner shows of how its model was loaded.
type RunnerOptions struct {
	// Shown would load the model in the same way again. Asked leaves out those that the server may have chosen itself.
	Shown, Asked LoadOptions
	// CacheTokens is the size of its cache, which tells it from a runner at another context; 0 if unknown.
	CacheTokens int64
	// Exact is set where a request with Shown is sure to keep this runner.
	Exact bool
}

// PoolReader is a Driver whose slots can share a KV pool that is larger than one request's context.
type PoolReader interface {
	// Pool is its size in tokens, by the server's flags; nil where they do not tell.
	Pool(flags []string) *int64
}

// Offer is a model that a server can run.
type Offer struct {
	Name string
	// Aliases are other names that the server takes for it.
	Aliases []string
	// Mute is set for a model that is known not to generate text here.
	Mute bool
}

// Pattern reports whether it stands for many models, as a gateway's "local/*" does.
func (o Offer) Pattern() bool { return strings.Contains(o.Name, "*") }

// Covers reports whether a name fits the offer's Pattern.
func (o Offer) Covers(name string) bool {
	before, _, isPattern := strings.Cut(o.Name, "*")
	after := o.Name[strings.LastIndex(o.Name, "*")+1:]
	rest, begins := strings.CutPrefix(name, before)
	return isPattern && begins && strings.HasSuffix(rest, after)
}

// Resident is a loaded model, and the terms on which it is held.
type Resident struct {
	Name string
	// Context and Expires are zero where the server does not let them be set.
	Context int64
	Expires time.Time
	// Options are zero until a Tuner has read them.
	Options LoadOptions
	// OffGPU is set for a model that is wholly in RAM.
	OffGPU bool
}

// The codes of the Limitations that drivers give.
const (
	NotePlainAPI        sample.NoteCode = "plain_api"
	NoteLengthNotForced sample.NoteCode = "length_not_forced"
)

// Facts is what a server says of a model; nil or empty where it does not.
type Facts struct {
	Version  string
	Quant    string
	Bytes    *int64
	GPUShare *float64
	// Context is the most tokens that one request can hold.
	Context *int64
	Slots   *int64
	// OwnContext is set when each slot is known to have its Context to itself.
	OwnContext bool
	// Limitations say what this server cannot do or tell in a sweep.
	Limitations []sample.Note
}

// Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// GreedySeed is the seed of a Greedy request.
const GreedySeed = 42

// Request asks for one reply.
type Request struct {
	Model string
	// Prompt is continued as it stands, with no template where the server allows.
	// Messages, if there are any, are sent as a chat in its place.
	Prompt    string
	Messages  []Message
	MaxTokens int64
	// Force asks for exactly MaxTokens, and NoCache for the whole prompt to be computed.
	Force   bool
	NoCache bool
	// Greedy asks for temperature 0, GreedySeed and no thinking.
	Greedy bool
	// Trial lets the driver ask again in another form, and keep to the one that works.
	Trial bool
	// Keep is how many characters of the answer to return.
	Keep int
	// Context, Expires and Options say how a Tuner loads and keeps the model; zero leaves them to the server.
	Context int64
	Expires time.Time
	Options LoadOptions
}

// Reply is a server's account of a request; nil where it gives none.
type Reply struct {
	// PromptTokens includes CachedTokens.
	PromptTokens *int64
	CachedTokens *int64
	GenTokens    *int64
	LoadMs       *float64
	PromptMs     *float64
	DecodeMs     *float64
	// DecodeTokS is the speed as the server itself states it.
	DecodeTokS *float64
	// Finish is "length", "stop", or the server's own word.
	Finish string
	// Ended is when the server said so.
	Ended time.Time
	Text  string
}

// Await asks until the answer is yes or an error.
func Await(ctx context.Context, done func() (bool, error)) error {
	for rest := 20 * time.Millisecond; ; rest = min(2*rest, time.Second) {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		if !pause.For(ctx, rest) {
			return ctx.Err()
		}
	}
}
