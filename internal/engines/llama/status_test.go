package llama

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"llmtop/internal/engines"
)

// A model that left the list and came back would have all its tokens counted again.
func TestRouterKeepsAModelWhoseChildFailsToAnswer(t *testing.T) {
	for code, want := range map[int]int{http.StatusInternalServerError: 1, http.StatusBadRequest: 0} {
		router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("model") {
				w.WriteHeader(code)
			}
			fmt.Fprint(w, `{"role":"router","default_generation_settings":{},"data":[{"id":"m","status":{"value":"loaded"}}]}`)
		}))
		status, err := Engine{}.Watch(engines.NewClient(engines.Endpoint{URL: router.URL})).Status(t.Context())
		if router.Close(); err != nil || len(status.Models) != want || want > 0 && status.Models[0].Metered {
			t.Errorf("HTTP %d: %+v, %v", code, status, err)
		}
	}
}
