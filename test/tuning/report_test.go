package tuning

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"llmtop/test/lab"
)

func TestCompareFailsAJobOnARegression(t *testing.T) {
	t.Parallel()
	u := lab.NewUser(t)
	at := func(speed float64, tokens int) string {
		return write(t, "run.json", lab.JSON(bench(t, u, 0, "--command", fmt.Sprintf(`echo '{"decode_tok_s": %g, "gen_tokens": %d, "engine": {"commit": "c%[1]g"}}'`, speed, tokens))))
	}
	base, near, slow, other := at(100, 8), at(96, 8), at(90, 8), at(10, 9)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{base, slow}, 0, "-10.0%"},
		{[]string{base, near, "--max-drop", "5"}, 0, "No regression past 5%"},
		{[]string{slow, base, "--max-drop", "5"}, 0, "better"},
		{[]string{base, near, slow, "--max-drop", "5%", "--format", "markdown"}, 3, "| version | c100 | c90 |"},
		{[]string{base, slow, "--max-drop", "5", "--format", "status"}, 3, "1 regression past 5%"},
		{[]string{base, slow, "--max-drop", "5", "--json"}, 3, `"change_percent":-10,`},
		{[]string{base, other, "--max-drop", "5"}, 1, "Not checked"},
	} {
		if result := u.Run(t, append([]string{"compare"}, c.args...)...); result.Code != c.code || !strings.Contains(result.Stdout, c.want) {
			t.Errorf("%v: %+v", c.args, result)
		}
	}
}

func TestTheHTMLReportDrawsItsPlotsInABrowser(t *testing.T) {
	t.Parallel()
	browser := lab.Program(t, "chromium")
	run, err := filepath.Abs("../../internal/bench/report/testdata/load.json")
	lab.Check(t, err)
	page := lab.NewUser(t).Run(t, "report", run, "--format", "html").Stdout
	if strings.Contains(page, "<script") || strings.Contains(page, "src=") || strings.Contains(page, "href=") {
		t.Fatal("the page needs something outside itself")
	}
	// The page's own policy allows no script, so the probe needs a copy without it.
	probe := `<script>document.title = "drawn " + [...document.querySelectorAll("svg path")].filter(p => p.getBoundingClientRect().width > 100 &&
		getComputedStyle(p).stroke != "none").length + ", overflow " + (document.documentElement.scrollWidth > innerWidth)</script>`
	file := write(t, "run.html", strings.Replace(page, "Content-Security-Policy", "none", 1)+probe)
	dom, err := exec.CommandContext(t.Context(), browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+lab.TempDir(t, os.Getuid()), "--dump-dom", "file://"+file).Output()
	// The sample has four of the server's series, and the speed of each request.
	if err != nil || !strings.Contains(string(dom), "<title>drawn 5, overflow false</title>") {
		t.Errorf("%v\n%.600s", err, dom)
	}
}

func TestCompareSeesAChangeInAHiddenValue(t *testing.T) {
	t.Parallel()
	script := write(t, "engine", "#!/bin/sh\necho '{\"decode_tok_s\": 9}'\n")
	with := func(u *lab.User, flags string) string {
		run := lab.JSON(bench(t, u, 0, "--repeat 1 --command", script+" "+flags))
		if strings.Contains(run, "sesame") {
			t.Errorf("a hidden value is in %s", run)
		}
		return write(t, "run.json", run)
	}
	u := lab.NewUser(t)
	base := with(u, "--kernel sesame1 --mode=sesame")
	for later, want := range map[string]string{
		with(u, "--kernel sesame2 --mode=sesame"):              "value of --kernel",
		with(u, "--kernel sesame1 --mode=sesame"):              "Nothing that was recorded.",
		with(lab.NewUser(t), "--kernel sesame2 --mode=sesame"): "in them: --kernel, --mode.",
	} {
		shown := u.Run(t, "compare", base, later, "--format", "markdown").Stdout
		if !strings.Contains(shown, want) || strings.Contains(shown, "value of --mode") {
			t.Errorf("no %q in %s", want, shown)
		}
	}
}
