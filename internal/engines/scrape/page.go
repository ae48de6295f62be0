package scrape

import (
	"context"
	"io"
	"net/http"
	"slices"

	"llmtop/internal/engines"
	"llmtop/internal/engines/promtext"
)

const (
	// maxSeries bounds what is kept of a page; a server with 256 ranks needs 3,000.
	maxSeries = 20_000
	// maxValue is beyond any count, and keeps sums finite and exact.
	maxValue = 1 << 53
)

// Series are those of one name.
type Series []promtext.Point

// Page holds the wanted series of a /metrics page, by their names less the prefix.
type Page map[string]Series

// Read fetches /metrics, which wakes a sleeping llama-server.
func (d Dialect) Read(ctx context.Context, c *engines.Client) (page Page, err error) {
	err = c.Read(ctx, http.MethodGet, "/metrics", nil, func(r io.Reader, _ http.Header) error {
		page, err = d.Parse(r)
		return err
	})
	return page, err
}

// Parse keeps the dialect's series. Exporters that forbid a colon in a name put an underscore there.
func (d Dialect) Parse(r io.Reader) (Page, error) {
	page, kept, cut := make(Page, len(d.Names)), 0, len(d.Prefix)+1
	want := func(name []byte) bool {
		if len(name) <= cut || string(name[:cut-1]) != d.Prefix || kept > maxSeries {
			return false
		}
		return slices.ContainsFunc(d.Names, func(wanted string) bool { return wanted == string(name[cut:]) })
	}
	err := promtext.Scan(r, want, func(p promtext.Point) {
		if p.Value >= 0 && p.Value <= maxValue {
			kept++
			page[p.Name[cut:]] = append(page[p.Name[cut:]], p)
		}
	})
	if kept > maxSeries {
		return nil, &engines.ReplyError{Reason: "/metrics holds too many series"}
	}
	return page, err
}

// Of is the part of a page that tells of one model.
func (p Page) Of(model string) Page {
	part := Page{}
	for name, series := range p {
		part[name] = series.Where("model_name", model)
	}
	return part
}

// Where keeps the series that have a label's value; an absent label is empty.
func (s Series) Where(label, value string) (kept Series) {
	for _, p := range s {
		if p.Label(label) == value {
			kept = append(kept, p)
		}
	}
	return kept
}

// Sum is nil if there is nothing to add.
func (s Series) Sum() *float64 {
	if len(s) == 0 {
		return nil
	}
	sum := 0.0
	for _, p := range s {
		sum += p.Value
	}
	return &sum
}

// Count is Sum for a number of requests.
func (s Series) Count() *int64 {
	if len(s) == 0 {
		return nil
	}
	return new(int64(min(*s.Sum(), maxValue)))
}

// Share is the mean of several fractions, such as each replica's use of its KV cache.
func (s Series) Share() *float64 {
	if len(s) == 0 {
		return nil
	}
	return new(min(*s.Sum()/float64(len(s)), 1))
}
