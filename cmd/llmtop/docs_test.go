package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"

	"llmtop/internal/config"
	"llmtop/test/lab"
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md", "../../docs/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			page, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[path] = string(page)
		}
	}
	if len(pages) == 0 {
		t.Fatal("the manual is missing")
	}
	return pages
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// A command stands in backquotes or starts a line. Synopses have brackets, and are left out.
	example = regexp.MustCompile("(?m)(?:^|^\\$ |`)llmtop ((?:watch|serve|doctor|events|requests|usage|replay|demo|bench|" +
		"bandwidth|runs|report|compare|fit|why|--\\w+)(?: [^`\\[\\n#]*)?)(?:`|#|$)")
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func anchors(page string) (list []string) {
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		list = append(list, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return list
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for path, page := range pages {
		for _, m := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := path, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading %q", path, target, anchor)
			}
		}
	}
}

// exampleCommand is a command line from the manual, less the program's name.
type exampleCommand struct {
	page string
	args []string
}

func exampleCommands(t *testing.T) (list []exampleCommand) {
	t.Helper()
	for path, page := range manual(t) {
		page = strings.ReplaceAll(page, "\\\n", "")
		for _, at := range example.FindAllStringSubmatchIndex(page, -1) {
			inCodeBlock := strings.Count(page[:at[0]], "```")%2 == 1
			if !inCodeBlock && page[at[0]] != '`' {
				continue // a sentence that begins with "llmtop runs"
			}
			line := page[at[2]:at[3]]
			args, err := shellwords.Parse(line)
			if err != nil {
				t.Fatalf("%s: llmtop %s: %v", path, line, err)
			}
			list = append(list, exampleCommand{path, args})
		}
	}
	if len(list) < 30 {
		t.Fatalf("only %d commands were found in the manual", len(list))
	}
	return list
}

func TestManualsCommandsHaveRealFlags(t *testing.T) {
	for _, c := range exampleCommands(t) {
		cmd, flags, err := new(app).rootCommand().Find(c.args)
		if err == nil {
			cmd.InitDefaultHelpFlag()
			cmd.InitDefaultVersionFlag()
			err = cmd.ParseFlags(flags)
		}
		if err != nil {
			t.Errorf("%s: llmtop %v: %v", c.page, c.args, err)
		}
	}
}

// needsNoServer reports whether a command neither names a server nor looks for one.
func needsNoServer(t *testing.T, args []string) bool {
	t.Helper()
	cmd, flags, err := new(app).rootCommand().Find(args)
	if err != nil || cmd.ParseFlags(flags) != nil {
		return false // TestManualsCommandsHaveRealFlags reports it
	}
	switch cmd.Name() {
	case "demo", "runs":
		return true
	case "requests", "usage":
		return cmd.Flags().NArg() == 0 && !cmd.Flags().Changed("follow")
	case "fit":
		return strings.HasSuffix(cmd.Flags().Arg(0), ".gguf")
	}
	return false
}

func TestManualsCommandsThatNeedNoServerRun(t *testing.T) {
	commands := exampleCommands(t)
	t.Chdir(t.TempDir())
	var model bytes.Buffer
	lab.Check(t, lab.Tiny.Write(&model))
	ran := map[string]bool{}
	for _, c := range commands {
		if !needsNoServer(t, c.args) {
			continue
		}
		for _, arg := range c.args {
			if strings.HasSuffix(arg, ".gguf") {
				lab.Check(t, os.WriteFile(arg, model.Bytes(), 0o600))
			}
		}
		// With --json, the demo does not open the screen where the test runs on a terminal.
		if _, err := execute(t, slices.Insert(c.args, 1, "--json")...); err != nil {
			t.Errorf("%s: llmtop %v: %v", c.page, c.args, err)
		}
		ran[c.args[0]] = true
	}
	if len(ran) != 5 {
		t.Errorf("only these commands ran: %v", ran)
	}
}

func TestManualsConfigFilesLoad(t *testing.T) {
	block := regexp.MustCompile("(?s)```toml\n(.*?)```")
	file, loaded := filepath.Join(t.TempDir(), "config.toml"), 0
	for path, page := range manual(t) {
		for _, m := range block.FindAllStringSubmatch(page, -1) {
			lab.Check(t, os.WriteFile(file, []byte(m[1]), 0o600))
			if _, err := config.Load(file); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			loaded++
		}
	}
	if loaded == 0 {
		t.Error("the manual shows no config file")
	}
}
