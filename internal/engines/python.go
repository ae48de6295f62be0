package engines

import (
	"path"
	"strings"
)

// Program looks past a Python interpreter and its options. The name is that of
// a module, or of a script without its folder.
func Program(argv []string) (name string, args []string) {
	if len(argv) == 0 {
		return "", nil
	}
	// macOS runs a framework's binary, named Python.
	if !strings.HasPrefix(strings.ToLower(path.Base(argv[0])), "python") {
		return path.Base(argv[0]), argv[1:]
	}
	for i := 1; i < len(argv); i++ {
		switch arg := argv[i]; {
		case arg == "-c":
			return "", nil
		case arg == "-W", arg == "-X":
			i++
		case strings.HasPrefix(arg, "-m") && arg != "-m":
			return arg[len("-m"):], argv[i+1:]
		case !strings.HasPrefix(arg, "-"):
			return path.Base(arg), argv[i+1:]
		}
	}
	return "", nil
}

// Positional is the first argument, unless that is a flag.
func Positional(args []string) string {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return ""
	}
	return args[0]
}
