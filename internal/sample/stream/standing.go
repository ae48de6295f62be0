package stream

import (
	"slices"

	"llmtop/internal/sample"
)

// Standing keeps the latest of the samples that are sent only on change. A
// reader that joins late needs them before any other. The zero value is empty.
type Standing struct {
	samples []sample.Sample
	index   map[subject]int
}

// subject is what a standing sample tells of. A later one replaces it.
type subject struct{ kind, host, server, part string }

func subjectOf(s sample.Sample) subject {
	sub := subject{host: s.Host, server: s.Server}
	switch {
	case s.Start != nil:
		sub.kind = "start"
	case s.Link != nil:
		sub.kind = "link"
	case s.Bandwidth != nil:
		sub.kind, sub.part = "bandwidth", s.Bandwidth.Device
	case s.Found != nil:
		sub.kind = "found"
	case s.Status != nil:
		sub.kind = "status"
	case s.Callers != nil:
		sub.kind = "callers"
	case s.Shape != nil:
		sub.kind, sub.part = "shape", s.Model
	case s.Mark != nil:
		sub.kind, sub.part = "mark", s.Model
	case s.Baseline != nil:
		sub.kind, sub.part = "baseline", s.Model
	}
	return sub
}

// Stands says whether s changes what a Standing holds.
func Stands(s sample.Sample) bool { return s.Gone != nil || subjectOf(s).kind != "" }

// maxStanding is enough for some two thousand servers.
const maxStanding = 10_000

// Apply takes note of s, and is false where there is no room for it.
func (st *Standing) Apply(s sample.Sample) bool {
	if s.Start != nil || s.Gone != nil {
		st.forget(s.Host, s.Server)
	}
	sub := subjectOf(s)
	if sub.kind == "" {
		return true
	}
	// Replacing in place keeps a server's Found ahead of its Status.
	if i, ok := st.index[sub]; ok {
		st.samples[i] = s
		return true
	}
	if len(st.samples) == maxStanding {
		return false
	}
	if st.index == nil {
		st.index = map[subject]int{}
	}
	st.index[sub] = len(st.samples)
	st.samples = append(st.samples, s)
	return true
}

// forget drops a server, or a whole host where server is empty.
func (st *Standing) forget(host, server string) {
	st.samples = slices.DeleteFunc(st.samples, func(s sample.Sample) bool {
		return s.Host == host && (server == "" || s.Server == server)
	})
	clear(st.index)
	for i, s := range st.samples {
		st.index[subjectOf(s)] = i
	}
}

// Samples returns what stands, in an order fit to apply.
func (st *Standing) Samples() []sample.Sample { return slices.Clone(st.samples) }

// CatchUp makes st hold what another Standing's Samples gave, and returns the
// samples that tell of the difference.
func (st *Standing) CatchUp(target []sample.Sample) []sample.Sample {
	var news []sample.Sample
	tell := func(s sample.Sample) {
		if st.Apply(s) {
			news = append(news, s)
		}
	}
	kept := map[subject]bool{}
	for _, s := range target {
		kept[subject{host: s.Host}] = true
		kept[subject{host: s.Host, server: s.Server}] = true
	}
	for _, s := range st.Samples() {
		gone := subject{host: s.Host, server: s.Server}
		if !kept[subject{host: s.Host}] {
			gone.server = ""
		}
		if !kept[gone] && !slices.ContainsFunc(news, func(n sample.Sample) bool { return subjectOf(n) == gone }) {
			tell(sample.Sample{Host: gone.host, Server: gone.server, Time: s.Time, Mono: s.Mono, Gone: &sample.Gone{}})
		}
	}
	for _, s := range target {
		if i, ok := st.index[subjectOf(s)]; !ok || !st.samples[i].Time.Equal(s.Time) || st.samples[i].Mono != s.Mono {
			tell(s)
		}
	}
	return news
}
