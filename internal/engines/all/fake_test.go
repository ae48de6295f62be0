package all

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"llmtop/internal/engines"
	"llmtop/internal/sample"
)

// fake answers each path with a text, or with the status that a text such as "401" names.
type fake struct {
	*httptest.Server
	mu    sync.Mutex
	pages map[string]string
	asked []string
	keys  []string
}

func serve(t *testing.T, pages map[string]string) *fake {
	f := &fake{pages: pages}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.asked = append(f.asked, r.URL.Path)
		if key := r.Header.Get("Authorization"); key != "" {
			f.keys = append(f.keys, key)
		}
		switch page := f.pages[r.URL.Path]; page {
		case "":
			http.NotFound(w, r)
		case "401":
			http.Error(w, `{"error":"Unauthorized"}`, http.StatusUnauthorized)
		default:
			_, _ = w.Write([]byte(page))
		}
	}))
	t.Cleanup(f.Close)
	return f
}

func (f *fake) set(path, page string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pages[path] = page
}

func (f *fake) count(path string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(f.asked), func(asked string) bool { return asked != path }))
}

func fixture(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile("../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const qwen = "Qwen/Qwen3-8B"

func cards(owner string) string {
	return `{"object":"list","data":[{"id":"` + qwen + `","object":"model","owned_by":"` + owner + `","root":"` + qwen + `","parent":null,"max_model_len":40960}]}`
}

// recognise returns the first engine that takes the server for one of its own.
func recognise(t *testing.T, e engines.Endpoint) (string, engines.Watcher) {
	t.Helper()
	c := engines.NewClient(e)
	for _, engine := range Engines() {
		if is, _ := engine.Recognise(t.Context(), c); is {
			return engine.Name(), engine.Watch(c)
		}
	}
	return "", nil
}

func watch(t *testing.T, f *fake, engine string) engines.Watcher {
	t.Helper()
	name, w := recognise(t, engines.Endpoint{URL: f.URL})
	if name != engine {
		t.Fatalf("recognised %q, want %q", name, engine)
	}
	return w
}

func status(t *testing.T, w engines.Watcher) sample.Status {
	t.Helper()
	s, err := w.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func onlyModel(t *testing.T, w engines.Watcher) sample.Model {
	t.Helper()
	s := status(t, w)
	if len(s.Models) != 1 {
		t.Fatalf("models: %+v", s.Models)
	}
	return s.Models[0]
}

func activity(t *testing.T, w engines.Watcher, model string) sample.Activity {
	t.Helper()
	a, err := w.Activity(t.Context(), model)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func asJSON[T any](v T) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func noted(notes []sample.Note, text string) bool {
	return slices.ContainsFunc(notes, func(n sample.Note) bool { return strings.Contains(n.Message, text) })
}

func names(s sample.Status) (list []string) {
	for _, m := range s.Models {
		list = append(list, m.Name)
	}
	return list
}
