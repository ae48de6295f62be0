package remote

import (
	"bufio"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// What ssh is given can be no option, and means nothing to a shell.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"me@box:22", "[fe80::1%25eth0]", "-oProxyCommand=x", "a%60b@c", "box/"} {
		f.Add(seed)
	}
	word := regexp.MustCompile(`^([\w:][\w.+@:%-]*)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		targets, err := ParseTargets([]string{"ssh://" + text}, "here")
		for _, got := range targets {
			if got.Host == "" || got.Name == "here" || !word.MatchString(got.Host) || !word.MatchString(got.User) || !word.MatchString(got.Port) {
				t.Errorf("got %+v", got)
			}
		}
		if (err == nil) != (len(targets) == 1) {
			t.Errorf("got %v and %v", targets, err)
		}
	})
}

func FuzzLinesLoseNoGoodOne(f *testing.F) {
	f.Add(`{"sample":{"host":"a"},"clock":"2026-01-01T00:00:00Z"}` + "\n" + `{"id":1,"body":[1,"done":true}` + "\n" + `{"hello":{"interval":-1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		text += "\n" + `{"id":77}` + "\n"
		var answer rawReply
		var asked request
		err := errors.Join(eachLine(strings.NewReader(text), func(h rawReply) { answer = h }), eachLine(strings.NewReader(text), func(r request) { asked = r }))
		if err != nil || !reflect.DeepEqual(answer, rawReply{reply: reply{ID: 77}}) || !reflect.DeepEqual(asked, request{ID: 77}) {
			t.Errorf("the last line is read as %+v and %+v: %v", answer, asked, err)
		}
	})
}

func FuzzGreeting(f *testing.F) {
	f.Add("Welcome\r\n@llmtop missing Linux\x1b[2J x86_64")
	f.Fuzz(func(t *testing.T, login string) {
		s := &session{stdout: bufio.NewReader(strings.NewReader(login[:min(len(login), 1<<19)] + "\n" + marker + "agent 1 v\n"))}
		word, rest, err := s.greeting()
		if err != nil || strings.ContainsAny(word+rest, "\x1b\r\n") || !strings.Contains(login, marker) && word+"|"+rest != "agent|1 v" {
			t.Errorf("got %q, %q, %v", word, rest, err)
		}
	})
}
