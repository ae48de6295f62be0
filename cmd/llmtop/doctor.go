package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"llmtop/internal/live"
	"llmtop/internal/monitor"
	"llmtop/internal/probe"
	"llmtop/internal/sample"
)

// grade is how well a source works.
type grade string

const (
	works grade = "ok"
	// lacks is a source that is absent or gives less than it could.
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

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor [TARGET...]",
		Short:   "Check each source of figures, and say how to mend it",
		Long:    "Checks each source of figures, and says how to mend it.\nExits 1 if a server cannot be read.",
		Example: "  llmtop doctor\n  llmtop doctor gpu-box:8080",
		RunE: func(cmd *cobra.Command, args []string) error {
			loop, err := a.newLoop(cmd, args)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			snapshots := loop.Subscribe(ctx)
			defer start(cmd, loop)()
			s, ok := live.Settled(ctx, snapshots)
			if !ok {
				return ctx.Err()
			}
			findings := slices.Concat(a.checkConfig(), checkHosts(s), checkSockets(), checkServers(s),
				a.checkKills(ctx, loop), a.checkDevices(ctx, s), a.checkHistory(), checkDamage(ctx), a.checkThere(ctx))
			printFindings(cmd.OutOrStdout(), findings)
			if slices.ContainsFunc(findings, func(f finding) bool { return f.grade == fails }) {
				return exitError{code: exitFailed}
			}
			return nil
		},
	}
}

func printFindings(w io.Writer, findings []finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "%-4s  %s: %s\n", f.grade, f.source, sample.Clean(f.message))
		for _, fix := range f.fixes {
			fmt.Fprintf(w, "        %s\n", fix)
		}
	}
}

func (a *app) checkConfig() []finding {
	c := a.config
	if c.path == "" {
		return []finding{{works, "config", "none, and none is needed (" + cmp.Or(configPath(), "HOME is not set") + ")", nil}}
	}
	f := finding{works, "config", fmt.Sprintf("%s, servers named: %d", c.path, len(c.servers)), nil}
	for _, s := range c.servers {
		if info, err := os.Stat(c.path); err == nil && s.Key != "" && info.Mode()&0o044 != 0 {
			f.grade, f.fixes = lacks, []string{"It holds a key that other users can read: chmod 600 " + sample.Clean(c.path)}
		}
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
			"Servers are found at the port in their flags, or the default. Live speed needs Ollama 0.30 or later.",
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
		if shows := figuresOf(e); shows != "" {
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
