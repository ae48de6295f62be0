package evidence

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"llmtop/internal/crash"
	"llmtop/internal/gguf"
	"llmtop/internal/maybe"
	"llmtop/internal/sample"
)

const (
	// shapeTime is the longest that the report of a death waits for the model's shape, which its advice needs.
	shapeTime = 700 * time.Millisecond
	// A run remembers the shapes of so many files.
	maxShapes = 16
)

// shapeReading is a model's shape, from which the advice after a kill is worked out. It is set, or stays nil, before done closes.
type shapeReading struct {
	done  chan struct{}
	shape *sample.Shape
	// whole is set if the files beside the model were read too. A process can die between two of them.
	whole bool
}

// modelFiles are a model's file and those that are loaded with it, as the run knows them.
type modelFiles struct {
	file   string
	beside *sample.Files
}

func filesOf(file string, settings *sample.Settings) modelFiles {
	return modelFiles{file, maybe.Value(settings).Layout.Files}
}

func (m modelFiles) paths() []string { return append([]string{m.file}, m.beside.Paths()...) }

func (m modelFiles) key() string { return strings.Join(m.paths(), "\x00") }

// seekShape starts to read the shape of a model, unless that is under way or has succeeded.
// It tries each place that placesOf gives for a file, and then asks the server.
func (r *run) seekShape(ctx context.Context, m modelFiles, placesOf func(string) []string, ask func(context.Context, string) *sample.Shape) {
	earlier := r.shapes[m.key()]
	needed := earlier == nil || earlier.finished() && !earlier.whole
	if m.file == "" || !needed {
		return
	}
	if r.shapes == nil || len(r.shapes) >= maxShapes {
		r.shapes = map[string]*shapeReading{}
	}
	reading := &shapeReading{done: make(chan struct{})}
	r.shapes[m.key()] = reading
	places := map[string][]string{} // placesOf reads the run, which the goroutine may not
	for _, path := range m.paths() {
		places[path] = placesOf(path)
	}
	crash.Go(func() {
		defer close(reading.done)
		reading.shape = firstShape(places[m.file])
		if reading.shape == nil && ask != nil {
			reading.shape = ask(ctx, m.file)
		}
		if reading.shape == nil {
			return
		}
		beside, err := gguf.ReadBeside(m.beside, func(path string) []string { return places[path] })
		reading.shape.Beside, reading.whole = beside, err == nil
	})
}

func firstShape(paths []string) *sample.Shape {
	for _, path := range paths {
		shape := gguf.Read(path)
		if shape.Problem == "" {
			return &shape
		}
	}
	return nil
}

func (s *shapeReading) finished() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// shapeIn waits for a shape that is being read, until ctx ends. It is nil for a model that nobody asked for.
func (r *run) shapeIn(ctx context.Context, m modelFiles) *sample.Shape {
	reading := r.shapes[m.key()]
	if reading == nil {
		return nil
	}
	select {
	case <-reading.done:
	case <-ctx.Done():
	}
	if !reading.finished() {
		return nil
	}
	return reading.shape
}

// seekLoadingShape reads the model of a server that is still loading, while its files can still be reached through /proc.
// A server that finishes loading has its shape read anyway.
func (r *run) seekLoadingShape(ctx context.Context) {
	if r.Loading && len(r.Processes) > 0 {
		main := r.Processes[0]
		placesOf := func(file string) []string { return append([]string{pathThrough(main.PID, file)}, r.pathsOf(file)...) }
		r.seekShape(ctx, filesOf(main.File, main.Settings), placesOf, nil)
	}
}

func pathThrough(pid int, file string) string {
	if filepath.IsAbs(file) {
		return fmt.Sprintf("/proc/%d/root%s", pid, file)
	}
	return fmt.Sprintf("/proc/%d/cwd/%s", pid, file)
}

// pathsOf lists where a file of the run can be read, now that some of its processes may be gone.
func (r *run) pathsOf(file string) []string {
	var paths []string
	if len(r.alive) > 0 {
		paths = append(paths, pathThrough(r.alive[0].PID, file))
	}
	switch {
	case !filepath.IsAbs(file):
	case r.ContainerID == "":
		paths = append(paths, file)
	case r.container != nil && strings.HasPrefix(r.container.Daemon.Address, "unix://"): // another machine's files are not ours
		outside, mounted := r.container.Outside(file)
		if mounted {
			paths = append(paths, outside)
		}
	}
	return paths
}

// mayNeedAdvice is false for evidence that tells only of starts and ends, as when a model is unloaded.
func mayNeedAdvice(evidence []sample.Account) bool {
	plain := []sample.Witness{sample.ProcessEnd, sample.ContainerStart, sample.ContainerStop, sample.UnitStart, sample.UnitStop}
	return slices.ContainsFunc(evidence, func(a sample.Account) bool { return !slices.Contains(plain, a.By) })
}

// addShapes gives a run's description the shapes of its own model, of its ended runners' and of its last load's.
func (r *run) addShapes(ctx context.Context, s *sample.Subject, seek bool) {
	limited, cancel := context.WithTimeout(ctx, shapeTime)
	defer cancel()
	shapeOf := func(m modelFiles) *sample.Shape {
		// A reading that began while the process lived can fail by its death, so it must end before the next is tried.
		earlier := r.shapeIn(limited, m)
		if !seek {
			return earlier
		}
		r.seekShape(ctx, m, r.pathsOf, r.ShapeIn)
		return cmp.Or(r.shapeIn(limited, m), earlier)
	}
	var own modelFiles
	if r.container != nil {
		own = filesOf(r.container.Launch.File, &r.container.Launch.Settings)
	}
	for i := range s.Processes {
		p := &s.Processes[i]
		ended := slices.ContainsFunc(r.ended, func(other sample.Process) bool { return other.PID == p.PID })
		switch {
		case !p.Worker:
			own = filesOf(p.File, s.Settings) // the main process's settings are the subject's
		case ended:
			p.Shape = shapeOf(filesOf(p.File, p.Settings))
		}
	}
	s.Shape = shapeOf(own)
	if r.Log == nil || len(s.Loads) == 0 {
		return
	}
	last := &s.Loads[len(s.Loads)-1]
	for _, load := range r.Log.Loads() {
		if load.Worker && load.Began.Equal(last.Began) {
			last.Shape = shapeOf(filesOf(load.File, load.Settings))
		}
	}
}
