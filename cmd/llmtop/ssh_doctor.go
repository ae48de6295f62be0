package main

import (
	"context"
	"slices"
	"time"

	"llmtop/internal/live"
	"llmtop/internal/remote"
)

const callDoctor = "doctor"

// farFinding is a finding on its way from an ssh host.
type farFinding struct {
	Grade   grade    `json:"grade"`
	Source  string   `json:"source"`
	Message string   `json:"message"`
	Fixes   []string `json:"fixes,omitempty"`
}

// doctorCall makes the checks that samples do not answer.
func (a *app) doctorCall(loop *live.Loop) remote.Handler {
	return remote.Handle(func(ctx context.Context, _ nothing, _ func(nothing)) (found []farFinding, _ error) {
		for _, f := range slices.Concat(a.checkKills(ctx, loop), a.checkHistory(), checkDamage(ctx)) {
			found = append(found, farFinding{f.grade, f.source, f.message, f.fixes})
		}
		return found, nil
	})
}

// checkThere asks each ssh host that is up. One that is down has its finding already.
func (a *app) checkThere(ctx context.Context) (findings []finding) {
	for _, link := range a.history.links {
		if _, err := link.Opened(); err != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		found, err := remote.Call[nothing, nothing, []farFinding](ctx, link, callDoctor, nothing{}, nil)
		if cancel(); err != nil {
			findings = append(findings, finding{lacks, "host " + link.Name, "its containers, logs and history were not checked: " + err.Error(), nil})
		}
		for _, f := range found {
			findings = append(findings, finding{f.Grade, f.Source + " on " + link.Name, f.Message, f.Fixes})
		}
	}
	return findings
}
