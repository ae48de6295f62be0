package doctor

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/remote"
	"llmtop/internal/session"
)

const callDoctor = "doctor"

// remoteFinding is a finding on its way from an ssh host.
type remoteFinding struct {
	Grade   grade    `json:"grade"`
	Source  string   `json:"source"`
	Message string   `json:"message"`
	Fixes   []string `json:"fixes,omitempty"`
}

// Calls are the checks that an agent runs on its own machine for `doctor ssh://HOST`.
func Calls(s *session.Session, setup Setup) session.Calls {
	check := func(ctx context.Context, _ struct{}, _ func(struct{})) (found []remoteFinding, _ error) {
		for _, f := range slices.Concat(checkKills(ctx, s), checkHistory(setup), checkDamage(ctx)) {
			found = append(found, remoteFinding{f.grade, f.source, f.message, f.fixes})
		}
		return found, nil
	}
	return session.Calls{callDoctor: remote.Handle(check)}
}

// checkThere asks each ssh host that is up. One that is down has its finding already.
func checkThere(ctx context.Context, s *session.Session) (findings []finding) {
	for _, link := range s.Links() {
		if _, err := link.Opened(); err != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		found, err := remote.Call[struct{}, struct{}, []remoteFinding](ctx, link, callDoctor, struct{}{}, nil)
		cancel()
		if err != nil {
			findings = append(findings, finding{lacks, "host " + link.Name, "its containers, logs and history were not checked: " + err.Error(), nil})
		}
		for _, f := range found {
			findings = append(findings, finding{f.Grade, f.Source + " on " + link.Name, f.Message, f.Fixes})
		}
	}
	return findings
}
