// Package doctor checks each source of figures, and says how to mend it.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"llmtop/internal/history"
	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/probe"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

// grade is how well a source works.
type grade string

const (
	works grade = "ok"
	// lacks is the grade of a source that is absent, or gives less than it could.
	lacks grade = "note"
	fails grade = "FAIL"
)

// finding is one source's health, and what would mend it.
type finding struct {
	grade   grade
	source  string
	message string
	fixes   []string
}

// Setup is what the flags and the config file say.
type Setup struct {
	// ConfigPath is where the config file is looked for; empty without a home folder.
	ConfigPath   string
	ConfigFound  bool
	ServersNamed int
	// HoldsSecret says that the config file has a key or a password.
	HoldsSecret bool
	Interval    time.Duration
	History     history.Limits
}

// Run starts the session and prints each source's health. It is not healthy if a server cannot be read.
func Run(ctx context.Context, s *session.Session, setup Setup, out io.Writer) (healthy bool, err error) {
	snapshots := s.Subscribe(ctx)
	defer s.Start(ctx)()
	now, ok := live.Settled(ctx, snapshots)
	if !ok {
		return false, ctx.Err()
	}
	findings := slices.Concat(checkConfig(setup), checkHosts(now), checkSockets(), checkServers(now),
		checkKills(ctx, s), checkDevices(now), checkHistory(setup), checkDamage(ctx), checkThere(ctx, s))
	printFindings(out, findings)
	return !slices.ContainsFunc(findings, func(f finding) bool { return f.grade == fails }), nil
}

func printFindings(w io.Writer, findings []finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "%-4s  %s: %s\n", f.grade, f.source, text.Clean(f.message))
		for _, fix := range f.fixes {
			fmt.Fprintf(w, "        %s\n", fix)
		}
	}
}

func checkConfig(setup Setup) []finding {
	path := setup.ConfigPath
	if !setup.ConfigFound {
		return []finding{{works, "config", "none, and none is needed (" + cmp.Or(path, "HOME is not set") + ")", nil}}
	}
	f := finding{works, "config", fmt.Sprintf("%s, servers named: %d", path, setup.ServersNamed), nil}
	info, err := os.Stat(path)
	if err == nil && setup.HoldsSecret && info.Mode()&0o044 != 0 {
		f.grade, f.fixes = lacks, []string{"It holds a key that other users can read: chmod 600 " + text.Clean(path)}
	}
	return []finding{f}
}

func checkHosts(s monitor.Snapshot) (findings []finding) {
	for _, h := range s.Hosts {
		f := finding{works, "host " + h.Name, "CPU and memory can be read", nil}
		if h.Problem != nil {
			f.grade, f.message = fails, *h.Problem
		} else if h.MemoryTotalBytes == nil {
			f.grade, f.message, f.fixes = lacks, "CPU and memory cannot be read", []string{"Mount /proc."}
		}
		findings = append(findings, f)
	}
	return findings
}

func checkSockets() []finding {
	if _, err := probe.Listeners(); err != nil {
		return []finding{{lacks, "sockets", "cannot be listed (" + err.Error() + ")", []string{
			"Servers are found at the port in their flags, or the default.",
		}}}
	}
	return []finding{{works, "sockets", "servers are found on any port", nil}}
}

func checkServers(s monitor.Snapshot) (findings []finding) {
	if len(s.Servers) == 0 {
		return []finding{{lacks, "servers", "none found", []string{
			"Start one, or name one that runs elsewhere or is hidden from this user: llmtop host:8080",
		}}}
	}
	for _, e := range s.Servers {
		f := finding{grade: works, source: e.Name, message: string(e.State)}
		if e.Model != nil {
			f.source += " " + *e.Model
		}
		shows := figuresOf(e)
		if shows != "" {
			f.message += "; shows " + shows
		}
		for _, note := range e.Notes {
			f.grade, f.fixes = lacks, append(f.fixes, note.Message)
		}
		if e.Problem != nil {
			f.grade, f.message = fails, *e.Problem
		}
		findings = append(findings, f)
	}
	return findings
}

func figuresOf(e monitor.Server) string {
	var names []string
	for _, figure := range []struct {
		name  string
		known bool
	}{
		{"speed", e.DecodeTokS != nil && e.State != monitor.Sleeping}, {"prompts", e.PromptTokens != nil}, {"slots", len(e.Slots) > 0},
		{"queue", e.Queued != nil}, {"CPU", e.CPUPercent != nil}, {"memory", e.MemoryBytes != nil}, {"ceiling", e.CeilingTokS != nil},
	} {
		if figure.known {
			names = append(names, figure.name)
		}
	}
	return strings.Join(names, ", ")
}
