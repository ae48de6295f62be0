package collect

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"llmtop/internal/background"
	"llmtop/internal/discover"
	"llmtop/internal/engines"
	"llmtop/internal/text"
)

const maxCatalogueFile = 64 << 10

// modelNames remembers which model each of a server's files holds.
type modelNames struct {
	mu    sync.Mutex
	known map[string]*nameLookup
}

// nameLookup gives an empty name if there is none to be had.
type nameLookup = background.Job[string]

func (n *modelNames) put(file string, found *nameLookup) {
	if n.known == nil || len(n.known) > 4*engines.MaxModels {
		n.known = map[string]*nameLookup{}
	}
	n.known[file] = found
}

// learn takes the server's own word.
func (n *modelNames) learn(file, name string) {
	found := background.Finished(name)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.put(file, found)
}

// seek starts to look a file up, once. A daemon can take longer over it than a post-mortem may wait.
func (n *modelNames) seek(ctx context.Context, at discover.Location, file string) *nameLookup {
	n.mu.Lock()
	defer n.mu.Unlock()
	found := n.known[file]
	if found == nil {
		found = background.Start(func() string { return lookUp(context.WithoutCancel(ctx), at, file) })
		n.put(file, found)
	}
	return found
}

// of waits for a file's name until ctx ends.
func (n *modelNames) of(ctx context.Context, at discover.Location, file string) string {
	name, _ := n.seek(ctx, at, file).Wait(ctx)
	return name
}

// shortName is for a model whose name is not to be had.
func shortName(at discover.Location, file string) string {
	if engine, can := at.Engine().(engines.Cataloguer); can {
		return engine.ShortName(file)
	}
	return text.Clean(filepath.Base(file))
}

// lookUp reads the engine's catalogue: from the server's files if they are open to us, or else through its daemon.
func lookUp(ctx context.Context, at discover.Location, file string) (name string) {
	engine, can := at.Engine().(engines.Cataloguer)
	if !can {
		return ""
	}
	dirs, pattern := engine.Catalogue(file)
	for _, dir := range dirs {
		if name == "" {
			name = lookIn(ctx, at, engine, dir, pattern, file)
		}
	}
	return name
}

func lookIn(ctx context.Context, at discover.Location, engine engines.Cataloguer, dir, pattern, file string) (name string) {
	try := func(path string, content []byte) { name = cmp.Or(name, engine.NameIn(path, content, file)) }
	if at.Main != nil {
		files := os.DirFS("/proc/" + strconv.Itoa(at.Main.PID) + "/root" + dir)
		paths, _ := fs.Glob(files, pattern) // another user's are closed to us
		for _, path := range paths {
			info, err := fs.Stat(files, path)
			if err == nil && info.Mode().IsRegular() && info.Size() < maxCatalogueFile {
				content, _ := fs.ReadFile(files, path)
				try(path, content)
			}
		}
	}
	if c := at.Container; name == "" && c != nil {
		_ = c.Daemon.Files(ctx, c.ID, dir, try) // the name then stays unknown
	}
	return name
}
