package callers

import (
	"strings"
	"testing"
)

func TestProgramName(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/curl|-H|Authorization: Bearer k":                 "curl",
		"/usr/bin/python3.12|/home/u/.local/bin/aider|--key|k":     "aider",
		"python3|-u|-W|ignore|agent.py|a prompt":                   "agent.py",
		"python|-m|open_webui":                                     "open_webui",
		"python3|-c|key = 'k'":                                     "python3",
		"python3|-uc|key = 'k'":                                    "python3",
		"python3|-ckey='k'|a prompt":                               "python3",
		"python3|-|a prompt":                                       "python3",
		"node|--eval=fetch('k')|a prompt":                          "node",
		"node|--require|x.js|/usr/lib/node_modules/pi/dist/cli.js": "pi/cli.js",
		"python|./main.py":                                         "main.py",
		"bun|run|bot.ts":                                           "bot.ts",
		"bash|-lc|curl k":                                          "bash",
		"java|-Dkey=k|-cp|lib/*|-jar|/opt/ide.jar":                 "ide.jar",
		"/usr/share/code/code --type=utility --user-data-dir=/a/b": "code",
		"nginx: worker process":                                    "nginx",
		"/proc/self/exe|--type=utility":                            "short",
		"\x1b]0;title\a\x1b[31mred\u202e":                          "red",
		"\x1b[2J":                                                  "short",
		strings.Repeat("x", 5000):                                  strings.Repeat("x", 39) + "…",
	} {
		if got := programName("short", strings.Split(line, "|")); got != want {
			t.Errorf("%.60q is named %q, want %q", line, got, want)
		}
	}
}
