// Picture runs a command in a terminal emulator and saves its screen as SVG.
// With no arguments, from the project's root, it makes the README's picture.
package main

import (
	"flag"
	"fmt"
	"image/color"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/charmbracelet/x/vt"

	"llmtop/test/screen/terminal"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		out     = flag.String("o", "docs/screen.svg", "the file to write")
		w       = flag.Int("width", 120, "columns")
		h       = flag.Int("height", 40, "rows")
		light   = flag.Bool("light", false, "a light background")
		keys    = flag.String("keys", "", "what to type once the screen is up")
		until   = flag.String("until", "the end", "a regular expression: the picture is taken when the screen matches it")
		timeout = flag.Duration("timeout", 5*time.Minute, "how long to wait for that")
	)
	flag.Parse()
	ready, err := regexp.Compile(*until)
	if err != nil {
		return err
	}
	args := flag.Args()
	if len(args) == 0 {
		args = []string{"go", "run", "./cmd/llmtop", "demo", "--seek", "45s"}
	}
	fore, back := color.RGBA{0xdc, 0xdf, 0xe4, 0xff}, color.RGBA{0x14, 0x16, 0x1b, 0xff}
	if *light {
		fore, back = color.RGBA{0x24, 0x29, 0x2f, 0xff}, color.RGBA{0xff, 0xff, 0xff, 0xff}
	}
	term, err := terminal.Open(*w, *h, back)
	if err != nil {
		return err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "TERM=xterm-256color", "LC_ALL=C.UTF-8", "NO_COLOR=")
	if err := term.Start(cmd); err != nil {
		return err
	}
	defer func() {
		term.Close()
		_ = cmd.Wait()
	}()
	for start := time.Now(); time.Since(start) < *timeout; time.Sleep(20 * time.Millisecond) {
		text := term.Text()
		if *keys != "" && regexp.MustCompile(`\d\d:\d\d:\d\d`).MatchString(text) {
			if _, err := term.Master.WriteString(*keys); err != nil {
				return err
			}
			*keys = ""
		} else if ready.MatchString(text) {
			time.Sleep(20 * time.Millisecond) // for the rest of the frame
			var picture []byte
			term.Look(func(e *vt.Emulator) { picture = svg(e, fore, back) })
			return os.WriteFile(*out, picture, 0o644)
		}
	}
	return fmt.Errorf("the screen never matched %s:\n%s", *until, term.Text())
}
