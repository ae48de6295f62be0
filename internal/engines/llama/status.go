package llama

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// props is /props. It wakes nothing, and answers while a prompt blocks the rest.
type props struct {
	Role     string `json:"role"`
	Defaults *struct {
		Context int64 `json:"n_ctx"`
	} `json:"default_generation_settings"`
	Slots      int64  `json:"total_slots"`
	Alias      string `json:"model_alias"`
	Path       string `json:"model_path"`
	Build      string `json:"build_info"`
	Sleeping   *bool  `json:"is_sleeping"`
	HasSlots   *bool  `json:"endpoint_slots"`
	HasMetrics *bool  `json:"endpoint_metrics"`
}

type listed struct {
	ID   string `json:"id"`
	Meta struct {
		Params *int64 `json:"n_params"`
		Size   *int64 `json:"size"`
	} `json:"meta"`
	Status struct {
		Value string   `json:"value"`
		Args  []string `json:"args"`
	} `json:"status"`
}

type listing struct {
	Data []listed `json:"data"`
}

// endpoints is which of a model's two sources are off, and how to ask for them.
type endpoints struct {
	query              string
	noSlots, noMetrics bool
	manners            engines.Manners
}

type watcher struct {
	client *engines.Client
	// only is what /v1/models said of the file at onlyPath.
	only     listed
	onlyPath *string

	mu     sync.Mutex
	models map[string]endpoints
}

// Watch implements engines.Engine.
func (Engine) Watch(c *engines.Client) engines.Watcher { return &watcher{client: c} }

func (w *watcher) Status(ctx context.Context) (sample.Status, error) {
	p, err := engines.Get[props](ctx, w.client, "/props")
	if err == nil && p.Defaults == nil {
		err = &engines.ReplyError{Reason: "/props is not llama-server's"}
	}
	if loading(err) {
		w.remember(nil)
		return sample.Status{Health: sample.Loading}, nil
	}
	if err != nil {
		return sample.Status{}, err
	}
	if p.Role == "router" {
		return w.routerStatus(ctx, p)
	}
	if w.onlyPath == nil || *w.onlyPath != p.Path {
		list, err := engines.Get[listing](ctx, w.client, "/v1/models")
		if err == nil && len(list.Data) > 0 {
			w.only, w.onlyPath = list.Data[0], new(p.Path)
		}
	}
	p.Alias = cmp.Or(p.Alias, w.only.ID)
	if p.Path == "" && strings.HasSuffix(p.Alias, ".gguf") { // llamafile up to 0.9 tells its file only as the model's id
		p.Path = p.Alias
	}
	model, on := w.describe(modelName(p.Alias, p.Path), p, w.only)
	w.remember(map[string]endpoints{model.Name: on})
	return sample.Status{Health: model.Health, Version: version(p.Build), Models: []sample.Model{model}}, nil
}

func (w *watcher) routerStatus(ctx context.Context, router props) (sample.Status, error) {
	list, err := engines.Get[listing](ctx, w.client, "/models")
	if err != nil {
		return sample.Status{}, err
	}
	status := sample.Status{Health: sample.Ready, Version: version(router.Build), Several: true}
	sources := map[string]endpoints{}
	for _, entry := range list.Data {
		if !slices.Contains([]string{"loading", "loaded", "sleeping"}, entry.Status.Value) {
			continue
		}
		model, err := w.routedModel(ctx, entry, sources)
		if errors.Is(err, errUnloaded) {
			continue
		}
		if err != nil {
			return sample.Status{}, err
		}
		status.Models = append(status.Models, model)
		if len(status.Models) == engines.MaxModels {
			break
		}
	}
	w.remember(sources)
	return status, nil
}

var errUnloaded = errors.New("the model has just been unloaded")

// routedModel describes one of a router's models. If it can be read, its endpoints are added to sources.
func (w *watcher) routedModel(ctx context.Context, entry listed, sources map[string]endpoints) (sample.Model, error) {
	launch, _ := Engine{}.Launch(entry.Status.Args, nil)
	var settings *sample.Settings
	if len(entry.Status.Args) > 0 {
		settings = &launch.Settings
	}
	model := sample.Model{Name: text.Clean(entry.ID), Health: sample.Loading, File: launch.File, Port: launch.Port, Settings: settings}
	if entry.Status.Value == "loading" {
		return model, nil
	}
	// Without autoload=false, asking would load a model that has just gone.
	query := "?autoload=false&model=" + url.QueryEscape(entry.ID)
	p, err := engines.Get[props](ctx, w.client, "/props"+query)
	switch {
	case err == nil:
	case loading(err):
		return model, nil
	case engines.Code(err) >= http.StatusInternalServerError: // the router could not reach it, which is no unloading
		model.Health = sample.Ready
		model.Notes = []sample.Note{{Code: sample.NoteNoActivity, Message: "Its activity cannot be read: " + w.client.Explain(err)}}
		return model, nil
	case engines.Code(err) == 0 || engines.Denied(err):
		return model, err
	default:
		return model, errUnloaded
	}
	model, on := w.describe(model.Name, p, entry)
	model.Settings, on.query = settings, query
	neverSleeps := settings != nil && launch.SleepAfter == 0
	if neverSleeps {
		on.manners.KeepsAwake, on.manners.CanGlance = false, false
	}
	sources[model.Name] = on
	return model, nil
}

func (w *watcher) describe(name string, p props, entry listed) (sample.Model, endpoints) {
	// An old build's /props does not tell, so its 501s are remembered until it loads again.
	on := w.endpoints(name)
	if p.HasSlots != nil && p.HasMetrics != nil {
		on = endpoints{noSlots: !*p.HasSlots, noMetrics: !*p.HasMetrics}
	}
	on.manners = mannersOf(p, on)
	model := sample.Model{
		Name: name, Health: sample.Ready, File: p.Path, Quant: quantIn(p.Path),
		Params: entry.Meta.Params, WeightBytes: entry.Meta.Size,
		Metered: !on.noSlots || !on.noMetrics, Notes: on.notes(),
	}
	if p.Slots > 0 {
		model.Slots = &p.Slots
	}
	if p.Defaults != nil && p.Defaults.Context > 0 {
		model.Context = &p.Defaults.Context
	}
	if p.Sleeping != nil && *p.Sleeping {
		model.Health = sample.Sleeping
	}
	return model, on
}

func (on endpoints) notes() []sample.Note {
	switch {
	case on.noSlots && on.noMetrics:
		return []sample.Note{{Code: sample.NoteNoMetrics, Message: "It shows no activity: start it with --slots --metrics."}}
	case on.noMetrics:
		return []sample.Note{{Code: sample.NoteNoMetrics, Message: "For exact counts and prompt speed, start it with --metrics, or send its output to a file."}}
	case on.noSlots:
		return []sample.Note{{Code: sample.NoteNoSlots, Message: "Start it with --slots to see each slot, and an exact speed."}}
	}
	return nil
}

func (w *watcher) endpoints(model string) endpoints {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.models[model]
}

func (w *watcher) remember(models map[string]endpoints) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.models = models
}

// A build made outside llama.cpp's own history counts a few commits of another
// repository, so only a four-digit number is its version. Else its commit tells it from others.
func version(build string) string {
	if buildNumber().MatchString(build) {
		return text.Clean(build)
	}
	_, commit, _ := strings.Cut(build, "-")
	isHex := strings.Trim(commit, "0123456789abcdef") == ""
	if isHex && len(commit) >= 7 && len(commit) <= 40 {
		return commit
	}
	return ""
}
