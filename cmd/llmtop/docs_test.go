package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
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

func TestManualsCommandsHaveRealFlags(t *testing.T) {
	checked := 0
	for path, page := range manual(t) {
		for _, m := range example.FindAllStringSubmatch(strings.ReplaceAll(page, "\\\n", ""), -1) {
			args, err := shellwords.Parse(m[1])
			if err != nil {
				t.Errorf("%s: llmtop %s: %v", path, m[1], err)
				continue
			}
			cmd, flags, err := new(app).rootCommand().Find(args)
			if err == nil {
				cmd.InitDefaultHelpFlag()
				cmd.InitDefaultVersionFlag()
				err = cmd.ParseFlags(flags)
			}
			if err != nil {
				t.Errorf("%s: llmtop %s: %v", path, m[1], err)
			}
			checked++
		}
	}
	if checked < 30 {
		t.Errorf("only %d commands were found in the manual", checked)
	}
}
