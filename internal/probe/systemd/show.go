package systemd

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"llmtop/internal/child"
	"llmtop/internal/probe/logs"
)

// Unit is a service's set-up and state, which any user may read. Args and Env can hold secrets.
type Unit struct {
	Name      string
	Args, Env []string
	// HasEnvFiles says that files, which are not read here, can add to Env or overrule it.
	HasEnvFiles bool
	// OOMPolicy is "stop", "kill" or "continue"; empty before systemd 243.
	OOMPolicy string
	// MemoryMax is zero for none.
	MemoryMax int64
	// Result is how its last run ended, until the next one starts.
	Result string
	// ExitCode is that of its main process, which ran from Started to Exited. Exited is zero while it runs.
	ExitCode        int
	Started, Exited time.Time
	// Restarts counts the times that systemd started it again by itself. It last stopped running at Left.
	Restarts int64
	Left     time.Time
	// LeftMicros is Left on a clock that starts at boot, and so is the same at each reading.
	LeftMicros int64
}

// Runs reports whether this machine was booted with systemd.
func Runs() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// Show reads one unit, of the system or of our own user's manager.
func Show(ctx context.Context, name string, user bool) ([]Unit, error) {
	if user {
		return show(ctx, "--user", "--", name)
	}
	return show(ctx, "--", name)
}

// Failed reads the system's services that have failed, and were not started since.
func Failed(ctx context.Context) ([]Unit, error) { return show(ctx, "--state=failed", "*.service") }

const properties = "--property=Id,ExecStart,Environment,EnvironmentFiles,OOMPolicy,MemoryMax,Result,NRestarts,ExecMainCode,ExecMainStatus," +
	"ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,ActiveExitTimestampMonotonic"

func show(ctx context.Context, args ...string) ([]Unit, error) {
	out, err := child.Output(ctx, 1<<20, "systemctl", append([]string{"show", "--no-pager", properties}, args...)...)
	if err != nil {
		return nil, err
	}
	return parseUnits(string(out), logs.MonotonicZero()), nil
}

func parseUnits(text string, zero time.Time) (units []Unit) {
	for block := range strings.SplitSeq(text, "\n\n") {
		values := map[string]string{}
		for line := range strings.Lines(block) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			values[key] = value
		}
		if values["Id"] != "" {
			units = append(units, unitOf(values, zero))
		}
	}
	return units
}

func unitOf(values map[string]string, zero time.Time) Unit {
	number := func(key string) int64 {
		n, err := strconv.ParseUint(values[key], 10, 52)
		if err != nil { // "infinity" and "[not set]"
			return 0
		}
		return int64(n)
	}
	moment := func(key string) time.Time {
		if number(key) == 0 {
			return time.Time{}
		}
		return zero.Add(time.Duration(number(key)) * time.Microsecond)
	}
	u := Unit{
		Name: values["Id"], OOMPolicy: values["OOMPolicy"], MemoryMax: number("MemoryMax"), Result: values["Result"],
		ExitCode: int(number("ExecMainStatus")), Restarts: number("NRestarts"),
		Started: moment("ExecMainStartTimestampMonotonic"), Exited: moment("ExecMainExitTimestampMonotonic"),
		Left: moment("ActiveExitTimestampMonotonic"), LeftMicros: number("ActiveExitTimestampMonotonic"),
	}
	const exitedByItself = 1 // CLD_EXITED
	if number("ExecMainCode") > exitedByItself {
		u.ExitCode += signalled
	}
	_, argv, _ := strings.Cut(values["ExecStart"], " ; argv[]=")
	argv, _, _ = strings.Cut(argv, " ; ")
	u.Args = strings.Fields(argv)
	u.Env, _ = child.Split(values["Environment"]) // it is quoted as for a shell, and can be empty
	u.HasEnvFiles = values["EnvironmentFiles"] != ""
	return u
}
