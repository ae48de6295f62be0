package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"llmtop/internal/discover"
)

const maxTargets = 1000

// Typed is what a command line says of its servers.
type Typed struct {
	Targets []string
	// Key and Insecure go to each of Targets, and to no other server.
	Key      string
	Insecure bool
}

// UnknownTargetError is a word that is neither a target nor a name in the file.
type UnknownTargetError struct {
	Word  string
	cause error
	// names are those that the file has.
	names []string
}

func (e UnknownTargetError) Error() string {
	if e.names == nil {
		return e.cause.Error()
	}
	return fmt.Sprintf("%v, or a name from the config file: %s", e.cause, strings.Join(e.names, ", "))
}

// Targets resolves the command line's targets. With none, it returns those of the file.
func (c File) Targets(typed Typed) (targets []discover.Target, _ error) {
	if len(typed.Targets) == 0 {
		return c.Servers, nil
	}
	if len(typed.Targets) > maxTargets {
		return nil, fmt.Errorf("%d targets are too many: the most is %d", len(typed.Targets), maxTargets)
	}
	key, err := CheckKey(typed.Key)
	if err != nil {
		return nil, err
	}
	for _, word := range typed.Targets {
		t, err := c.target(word)
		if err != nil {
			return nil, err
		}
		t.Key, t.Insecure = cmp.Or(key, t.Key), t.Insecure || typed.Insecure
		i := slices.IndexFunc(targets, t.Same)
		if i < 0 {
			targets = append(targets, t)
			continue
		}
		// A server that is named twice keeps what the file says of it.
		addsKey := targets[i].Key == "" && t.Key != ""
		if t.Name != "" || addsKey {
			targets[i] = t
		}
	}
	return targets, nil
}

// target is the file's server that has word as its name or its URL, or else word as it stands.
func (c File) target(word string) (discover.Target, error) {
	typed, err := discover.ParseTarget(word)
	var names []string
	for _, s := range c.Servers {
		named := s.Name != "" && s.Name == word
		if named || s.URL == typed.URL {
			if typed.User != "" || typed.Password != "" {
				s.User, s.Password = typed.User, typed.Password
			}
			return s, nil
		}
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	if err != nil {
		return typed, UnknownTargetError{word, err, names}
	}
	return typed, nil
}
