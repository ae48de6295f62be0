package callers

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"llmtop/internal/text"
)

const mostNameLength = 40

// interpreter is a program that goes by the name of the script that it runs.
type interpreter struct {
	// valued are the flags that take the next word, and inline those whose next word is code.
	valued, inline []string
	// verbs can come before the script.
	verbs []string
}

var (
	javaScript = interpreter{
		valued: []string{"-r", "--require", "--import", "--loader", "--experimental-loader", "--env-file", "-C", "--conditions", "--config"},
		inline: []string{"-e", "--eval", "-p", "--print", "eval"},
		verbs:  []string{"run", "x"},
	}
	python = interpreter{valued: []string{"-W", "-X", "--check-hash-based-pycs"}, inline: []string{"-c"}}
	shell  = interpreter{valued: []string{"-o", "-O"}, inline: []string{"-c"}}

	// interpreters are by their names less any version.
	interpreters = map[string]interpreter{
		"python": python, "pypy": python,
		"node": javaScript, "nodejs": javaScript, "bun": javaScript, "deno": javaScript,
		"sh": shell, "bash": shell, "zsh": shell,
		"ruby":   {valued: []string{"-I", "-r", "-C"}, inline: []string{"-e"}},
		"perl":   {valued: []string{"-I"}, inline: []string{"-e", "-E"}},
		"php":    {valued: []string{"-d", "-c"}, inline: []string{"-r"}},
		"java":   {valued: []string{"-cp", "-classpath", "--class-path", "-p", "--module-path", "--add-opens", "--add-exports", "--add-modules"}},
		"dotnet": {verbs: []string{"exec"}},
	}

	// Files and folders of these names are in every project, and tell nothing.
	commonScripts = []string{"main", "__main__", "index", "cli", "app", "server", "run"}
	commonFolders = []string{"bin", "dist", "build", "out", "src", "lib", "bundle"}
)

// programName is what a user would call a process: its program or, for an interpreter, its script.
// No other word of a command line is taken, as it could be a key or a prompt.
func programName(short string, args []string) string {
	if len(args) == 0 || args[0] == "/proc/self/exe" {
		return shortened(short)
	}
	// Chromium and others overwrite their command lines with one string.
	program, _, _ := strings.Cut(args[0], " -")
	name, _, _ := strings.Cut(path.Base(program), " ")
	if name == "exe" {
		name = short
	}
	runs, isInterpreter := interpreters[strings.TrimRight(name, "0123456789.")]
	if isInterpreter {
		name = cmp.Or(runs.script(args[1:]), name)
	}
	return shortened(cmp.Or(text.Clean(strings.TrimSuffix(name, ":")), short))
}

// script is empty where the code is on the command line or comes from standard input.
func (in interpreter) script(args []string) string {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "-" || in.takesCode(arg):
			return ""
		case slices.Contains(in.valued, arg):
			i++
		case !strings.HasPrefix(arg, "-") && !slices.Contains(in.verbs, arg):
			return scriptName(arg)
		}
	}
	return ""
}

// takesCode also knows a flag that is joined to others or to its code, as in -uc and -cCODE.
func (in interpreter) takesCode(arg string) bool {
	return slices.ContainsFunc(in.inline, func(flag string) bool {
		joined := len(flag) == 2 && len(arg) <= 4 && strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, flag[1:])
		withCode := flag[0] == '-' && strings.HasPrefix(arg, flag)
		return arg == flag || joined || withCode
	})
}

// scriptName adds the project's folder to a name such as main.py.
func scriptName(file string) string {
	name := path.Base(file)
	if !slices.Contains(commonScripts, strings.TrimSuffix(name, path.Ext(name))) {
		return name
	}
	for _, folder := range slices.Backward(strings.Split(path.Dir(file), "/")) {
		if strings.Trim(folder, ".") != "" && !slices.Contains(commonFolders, folder) {
			return folder + "/" + name
		}
	}
	return name
}

func shortened(name string) string {
	letters := []rune(name)
	if len(letters) <= mostNameLength {
		return name
	}
	return string(letters[:mostNameLength-1]) + "…"
}
