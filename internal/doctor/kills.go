package doctor

import (
	"context"
	"os"
	"runtime"
	"time"

	"llmtop/internal/probe/cgroup"
	"llmtop/internal/probe/containers"
	"llmtop/internal/probe/logs"
	"llmtop/internal/probe/oom"
	"llmtop/internal/session"
)

func checkKills(ctx context.Context, s *session.Session) (findings []finding) {
	if !s.WatchesHere() {
		return nil
	}
	problems, working := s.Daemons(ctx)
	for _, problem := range problems {
		findings = append(findings, finding{lacks, "containers", problem, nil})
	}
	if working > 0 {
		findings = append(findings, finding{works, "containers", "Docker's or Podman's API answers", nil})
	} else if len(problems) == 0 {
		findings = append(findings, finding{lacks, "containers", "no Docker or Podman socket was found", []string{
			"If you use one, set DOCKER_HOST, or for Podman run: systemctl --user start podman.socket",
		}})
	}
	if runtime.GOOS != "linux" {
		return findings
	}
	limits := finding{works, "cgroups", "memory limits and kill counts can be read", nil}
	if cgroup.Machine().Of(os.Getpid()).Instance() == 0 {
		limits = finding{lacks, "cgroups", "cannot be read, so only a container's daemon tells of limits", []string{"Mount /sys/fs/cgroup."}}
	}
	return append(append(findings, limits), checkKillers(ctx)...)
}

func checkKillers(ctx context.Context) []finding {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	const join = "Join the group adm or systemd-journal: sudo usermod -aG adm $USER" + containers.LingerAdvice
	journal := finding{lacks, "journal", "cannot be read, so kills by systemd-oomd and earlyoom and a unit's log are not seen", []string{join}}
	kernel := finding{lacks, "kernel log", "cannot be read, so a kill is sure only in a container or unit, while llmtop watches", []string{join, "Or run llmtop as root."}}
	if _, err := os.Stat("/run/systemd/journal"); err != nil {
		journal, kernel.fixes = finding{works, "journal", "this machine has none", nil}, []string{"Run llmtop as root."}
	}
	// An error leaves the findings as they are.
	_ = logs.Journal(ctx, func(logs.Entry) {
		journal, kernel = finding{works, "journal", "can be read", nil}, finding{works, "kernel log", "can be read in the journal", nil}
	}, "--lines=1", oom.KernelMatch)
	if journal.grade != works { // in a container, the journal has no line of the kernel's
		_ = logs.Journal(ctx, func(logs.Entry) { journal = finding{works, "journal", "can be read", nil} }, "--lines=1", "_PID=1")
	}
	if ring, err := oom.OpenRing("/"); err == nil {
		kernel = finding{works, "kernel log", "can be read", nil}
		ring.Close()
	}
	return []finding{kernel, journal}
}
