package sample

import (
	"math"
	"os"
	"regexp"
	"strings"
)

const hidden = "***"

const secretName = `(?:[\w.-]*[-_])?(?:api[-_]?keys?|key|token|secret|password|passwd|authorization)`

// unseen is a character that Clean drops, so it does not end a secret.
const unseen = `(?-i:[^\PC\s])`

var (
	secretFlag = Pattern(`(?i)^(?:--` + secretName + `|-hft|-p|--prompt|-sys|--system-prompt)$`)
	secretText = []func() *regexp.Regexp{
		Pattern(`(?i)(\b(?:bearer|basic) )[\w.~+/=-]{6,}(?:` + unseen + `[\w.~+/=-]*)*`),
		Pattern(`(?i)(\b` + secretName + `["']?(?:=|: ?)\[?["']?)[^\s"',&]+`),
		Pattern(`(?i)(--` + secretName + ` )[^\s-]\S*`),
		Pattern(`(://)[^/\s@]+(@)`),
		Pattern(`()\b(?:hf_|sk-)[\w-]{16,}(?:` + unseen + `[\w-]*)*`),
	}
	anyHome = Pattern(`(^|[\s="':,])(?:/home/[^/\s]+|/Users/[^/\s]+|/root)(/|$)`)
)

// Scrub is Clean, with secrets and home folders taken out.
func Scrub(s string) string {
	// Dropping a control character can join a name to its secret, or to the word before it.
	s = hideSecrets(withoutEscapes(s))
	if cleaned := clean(s, math.MaxInt); cleaned != s {
		s = hideSecrets(cleaned)
	}
	return Clean(Unhome(s))
}

func hideSecrets(s string) string {
	for _, re := range secretText {
		s = re().ReplaceAllString(s, "${1}"+hidden+"${2}")
	}
	return s
}

// Unhome writes ~ for a home folder, which gives away a user's name.
func Unhome(s string) string {
	if !strings.Contains(s, "/") {
		return s
	}
	if home, err := os.UserHomeDir(); err == nil && len(home) > 1 {
		s = strings.ReplaceAll(s, strings.TrimSuffix(home, "/")+"/", "~/")
	}
	return anyHome().ReplaceAllString(s, "${1}~${2}")
}

// ScrubArgs is Scrub for a command line, where a flag's value is the next word.
func ScrubArgs(args []string) []string {
	out := make([]string, len(args))
	secret, first := false, false
	for i, arg := range args {
		name, _, joined := strings.Cut(arg, "=")
		// vLLM takes several keys after one flag. A count is no secret: llama-bench's -p is one.
		if secret && (first || !strings.HasPrefix(arg, "-")) && (args[i-1] != "-p" || strings.Trim(arg, "0123456789,") != "") {
			out[i], first = hidden, false
			continue
		}
		secret = secretFlag().MatchString(name)
		first = secret && !joined
		if out[i] = Scrub(arg); secret && joined {
			out[i] = name + "=" + hidden
		}
	}
	return out
}
