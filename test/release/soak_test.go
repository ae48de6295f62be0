//go:build release

package release_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"llmtop/test/lab"
)

// TestSoak kills and restarts llama-server, Ollama's runner, a container and the
// Docker daemon again and again, under an llmtop that records at a fast interval.
func TestSoak(t *testing.T) {
	if !lab.Isolated(t) {
		return
	}
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "30m"))
	lab.Check(t, err)
	docker := lab.StartDocker(t)
	llama := lab.StartLlama(t, lab.Options{Args: []string{"--metrics"}})
	ollama := lab.StartOllama(t, lab.Options{})
	ollama.Create(t, "tiny", lab.Tiny)
	cycle := func() {
		port := strconv.Itoa(lab.FreePort(t))
		docker.Run(t, "on-"+port, append(lab.Limit(400), "--network", "host"), lab.Llama9222.Path(t), "-m", lab.Tiny.Path(t), "-t", "1", "--port", port)
		llama.Generate(t, lab.Request{Tokens: 300}).Wait(t)
		_ = ollama.Generate(t, lab.Request{Tokens: 50}).Err(t) // the first after a kill can fail
		time.Sleep(5 * time.Second)
		for _, runner := range ollama.Children() {
			_ = syscall.Kill(runner, syscall.SIGKILL) // it may have ended
		}
		llama.Kill()
		docker.Do(t, "rm", "--force", "on-"+port)
		docker.Restart(t)
		llama.Restart(t)
		time.Sleep(10 * time.Second)
	}

	// Goroutines can be counted only as a process ends, so a short run is the yardstick.
	short := soak(t, docker, cycle, length/15)
	long := soak(t, docker, cycle, length)
	third := len(long.resident) / 3
	early, late := median(long.resident[third:2*third]), median(long.resident[2*third:])
	earlyFiles, lateFiles := median(long.files[:third]), median(long.files[2*third:])
	t.Logf("%d cycles; resident %d KiB in the second third, %d in the last; descriptors %d, then %d; goroutines %d after %d cycles, %d at the end",
		len(long.resident), early>>10, late>>10, earlyFiles, lateFiles, short.goroutines, len(short.resident), long.goroutines)
	if late > early+early/10 || lateFiles > earlyFiles+3 || long.goroutines > short.goroutines+10 {
		t.Error("something grows")
	}
}

type footprint struct {
	resident, files []int
	goroutines      int
}

func soak(t *testing.T, docker *lab.Docker, cycle func(), length time.Duration) (f footprint) {
	user := lab.NewUser(t)
	user.Binary, user.Env = lab.PlainBinary(t), append(user.Env, "DOCKER_HOST="+docker.Host)
	dump, err := os.Create(t.TempDir() + "/stderr")
	lab.Check(t, err)
	defer dump.Close()
	cmd := user.Command(t, "serve", "--interval", "100ms", "--listen", fmt.Sprint("127.0.0.1:", lab.FreePort(t)))
	cmd.Stderr = dump
	lab.Check(t, cmd.Start())
	p := &process.Process{Pid: int32(cmd.Process.Pid)}
	for began := time.Now(); time.Since(began) < length || len(f.files) < 3; {
		cycle()
		memory, err := p.MemoryInfo()
		lab.Check(t, err)
		files, err := p.NumFDs()
		lab.Check(t, err)
		f.resident, f.files = append(f.resident, int(memory.RSS)), append(f.files, int(files))
	}
	lab.Check(t, cmd.Process.Signal(syscall.SIGQUIT))
	_ = cmd.Wait() // SIGQUIT is exit 2
	text, err := os.ReadFile(dump.Name())
	lab.Check(t, err)
	if !regexp.MustCompile(`(?m)^SIGQUIT`).Match(text) {
		t.Fatalf("it did not last:\n%.3000s", text)
	}
	f.goroutines = len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAll(text, -1))
	return f
}

func median(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
