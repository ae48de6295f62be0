package llamaswap_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"llmtop/internal/engines"
	"llmtop/internal/engines/llamaswap"
	"llmtop/internal/maybe"
)

const entry = `{"id":%d,"timestamp":"2020-01-01T00:00:00Z","model":"chat","resp_status_code":200,"duration_ms":80,"error_msg":"secret",` +
	`"tokens":{"cache_tokens":30,"input_tokens":10,"output_tokens":%[1]d,"prompt_per_second":900.5,"tokens_per_second":70.1}}`

func TestEachListedRequestIsToldOnce(t *testing.T) {
	var newest atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		least, _ := strconv.ParseInt(r.FormValue("min_id"), 10, 64)
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var page []string
		for id := newest.Load(); id >= max(least, 1) && len(page) < limit; id-- {
			page = append(page, fmt.Sprintf(entry, id))
		}
		fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(page, ","))
	}))
	defer server.Close()
	lister, _ := llamaswap.Engine{}.Watch(engines.NewClient(engines.Endpoint{URL: server.URL})).(engines.Lister)
	var told []int64
	// Five are from before we began. In the end llama-swap starts again, with an empty list.
	for _, id := range []int64{5, 5, 7, 7, 8, 0, 1} {
		newest.Store(id)
		served := lister.Served(t.Context())
		if served == nil {
			continue
		}
		for _, r := range served.Requests {
			told = append(told, *r.Generated)
			if *r.Prompt != 40 || *r.Cached != 30 || r.AgoMs > 60_000 {
				t.Errorf("a prompt of %d with %d cached, %d ms ago", *r.Prompt, *r.Cached, r.AgoMs)
			}
		}
	}
	if fmt.Sprint(told) != "[6 7 8 1]" {
		t.Errorf("told of %v", told)
	}
}

func FuzzActivityList(f *testing.F) {
	f.Add(`{"data":[` + fmt.Sprintf(entry, 2) + `]}`)
	f.Add(`{"data":[{"id":3,"model":"\u001b[2J","timestamp":"9999-01-01T00:00:00Z","duration_ms":-1,"tokens":{"input_tokens":9223372036854775807,"cache_tokens":1,"prompt_per_second":1}}]}`)
	f.Add(`{"data":[` + fmt.Sprintf(entry, 2) + "," + fmt.Sprintf(entry, 2) + `]}`)
	var page atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page.Load()) }))
	defer server.Close()
	client := engines.NewClient(engines.Endpoint{URL: server.URL})
	f.Fuzz(func(t *testing.T, text string) {
		lister, _ := llamaswap.Engine{}.Watch(client).(engines.Lister)
		page.Store(`{"data":[]}`)
		lister.Served(t.Context())
		page.Store(text)
		for _, r := range maybe.Value(lister.Served(t.Context())).Requests {
			least := min(r.Ms, r.AgoMs, maybe.Value(r.Prompt), maybe.Value(r.Cached), maybe.Value(r.Generated))
			if least < 0 || strings.ContainsFunc(r.Model, unicode.IsControl) {
				t.Errorf("%+v, with a figure of %d", r, least)
			}
		}
		if again := lister.Served(t.Context()); again != nil {
			t.Errorf("the same page is told again: %+v", again)
		}
	})
}
