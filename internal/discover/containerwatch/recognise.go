package containerwatch

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"llmtop/internal/engines"
	"llmtop/internal/pause"
)

// recognise finds a server in a command line, also behind an init program or in a shell's script.
func (w *Watcher) recognise(args, env []string) (engines.Engine, engines.Launch) {
	lines := [][]string{args}
	for command := range strings.FieldsFuncSeq(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(";&|\n", r) }) {
		words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t'\"", r) })
		for i := range min(len(words), 8) {
			if i == 0 || wrapper(words[i-1]) {
				lines = append(lines, words[i:])
			}
		}
	}
	for _, line := range lines {
		for _, engine := range w.Engines {
			l, ok := engine.Launch(line, env)
			if ok && !l.Worker {
				return engine, l
			}
		}
	}
	return nil, engines.Launch{}
}

// wrapper reports whether a program can follow this word of a command line.
func wrapper(word string) bool {
	return slices.Contains([]string{"-c", "-lc", "-ec", "--", "exec", "env", "tini", "dumb-init", "nice"}, path.Base(word)) ||
		strings.HasSuffix(word, ".sh") || strings.Contains(word, "=")
}

// search asks what runs in containers whose command line does not tell.
func (d *daemon) search(ctx context.Context, delay time.Duration, ids ...string) {
	for _, id := range ids {
		if !pause.For(ctx, delay) {
			return
		}
		if engine, _ := d.inside(ctx, id, nil); engine != nil {
			d.watcher.Want(id)
		}
	}
}

// inside finds a server among a running container's processes.
func (d *daemon) inside(ctx context.Context, id string, env []string) (engines.Engine, engines.Launch) {
	commands, _ := d.api.Commands(ctx, id) // a container that has stopped has none
	for _, command := range commands {
		if engine, l := d.watcher.recognise(strings.Fields(command), env); engine != nil {
			return engine, l
		}
	}
	return nil, engines.Launch{}
}
