// Picture runs a command in a terminal emulator and saves its screen as PNG.
// With no arguments, from the project's root, it makes the README's picture.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"image/color"
	"image/png"
	"io"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/charmbracelet/x/vt"

	"llmtop/test/screen/terminal"
)

const fonts = "/usr/share/fonts/truetype/dejavu/"

var (
	out     = flag.String("o", "docs/screen.png", "the file to write")
	width   = flag.Int("width", 124, "columns")
	height  = flag.Int("height", 44, "rows")
	light   = flag.Bool("light", false, "a light background")
	keys    = flag.String("keys", "", "what to type once the screen is up")
	until   = flag.String("until", "OOM KILL", "a regular expression: the picture is taken when the screen matches it")
	after   = flag.Duration("after", 100*time.Millisecond, "how much longer to wait then")
	timeout = flag.Duration("timeout", 5*time.Minute, "how long to wait for the match")
	regular = flag.String("font", fonts+"DejaVuSansMono.ttf", "the font's file")
	bold    = flag.String("bold", fonts+"DejaVuSansMono-Bold.ttf", "the bold font's file")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "picture:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	p := painter{fore: color.RGBA{0xdc, 0xdf, 0xe4, 0xff}, back: color.RGBA{0x12, 0x14, 0x19, 0xff}}
	if *light {
		p = painter{fore: color.RGBA{0x24, 0x29, 0x2f, 0xff}, back: color.White}
	}
	var regularErr, boldErr error
	p.regular, regularErr = loadFont(*regular)
	p.bold, boldErr = loadFont(*bold)
	ready, err := regexp.Compile(*until)
	if err := errors.Join(err, regularErr, boldErr); err != nil {
		return err
	}
	term, err := terminal.Open(*width, *height, p.back)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		args = []string{"go", "run", "./cmd/llmtop", "demo", "--speed", "4"}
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
	if *keys != "" {
		if err := await(term, regexp.MustCompile(`\d\d:\d\d:\d\d`)); err != nil {
			return err
		}
		if _, err := io.WriteString(term.Master, *keys); err != nil {
			return err
		}
	}
	if err := await(term, ready); err != nil {
		return err
	}
	time.Sleep(*after)
	var file bytes.Buffer
	term.Look(func(e *vt.Emulator) { err = png.Encode(&file, p.paint(e)) })
	return errors.Join(err, os.WriteFile(*out, file.Bytes(), 0o644))
}

func await(term *terminal.Terminal, pattern *regexp.Regexp) error {
	deadline := time.Now().Add(*timeout)
	for !pattern.MatchString(term.Text()) {
		if time.Now().After(deadline) {
			return fmt.Errorf("the screen never matched %s:\n%s", pattern, term.Text())
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}
