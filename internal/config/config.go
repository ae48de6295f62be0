// Package config reads the config file, and says which servers a command line means.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"llmtop/internal/discover"
	"llmtop/internal/history"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

const (
	configVersion = 1
	maxConfig     = 1 << 20
)

// File is the config file, checked.
type File struct {
	// Path is empty if there is no file.
	Path string
	// Interval is zero where not set.
	Interval time.Duration
	Servers  []discover.Target
	// History is set in the file alone, as every llmtop that records must agree on it.
	History history.Limits
	// PricePerKWh is nil where not set. It is in any currency.
	PricePerKWh *float64
}

// settings are the file as it is written.
type settings struct {
	Version     int      `toml:"version"`
	Interval    string   `toml:"interval"`
	HistoryDays *float64 `toml:"history_days"`
	HistoryMB   *int64   `toml:"history_mb"`
	PricePerKWh *float64 `toml:"price_per_kwh"`
	Servers     []server `toml:"server"`
}

type server struct {
	Name     string `toml:"name"`
	URL      string `toml:"url"`
	Key      string `toml:"api_key"`
	User     string `toml:"user"`
	Password string `toml:"password"`
	Insecure bool   `toml:"insecure"`
}

// Path is where the file is looked for; empty for a user with no home.
func Path() string {
	dir := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".config")
	}
	return filepath.Join(dir, "llmtop", "config.toml")
}

// Load gives the defaults where there is no file.
func Load(path string) (File, error) {
	// A home folder that we cannot read, as after su, counts as having no config.
	if _, err := os.Lstat(path); err != nil {
		return File{History: history.DefaultLimits}, nil //nolint:nilerr // no file is no fault
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, fmt.Errorf("%s is a link to nothing", path)
	}
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	decoded := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	raw, err := io.ReadAll(io.LimitReader(decoded, maxConfig+1))
	if err != nil {
		return File{}, err
	}
	c, err := parse(raw)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	c.Path = path
	return c, nil
}

func parse(raw []byte) (c File, err error) {
	if len(raw) > maxConfig {
		return c, errors.New("is larger than 1 MiB")
	}
	var file settings
	err = toml.NewDecoder(bytes.NewReader(raw)).DisallowUnknownFields().Decode(&file)
	if file.Version > configVersion || file.Version < 0 {
		return c, fmt.Errorf("is of version %d, and this llmtop reads version %d: upgrade it", file.Version, configVersion)
	}
	if err != nil {
		return c, explainTOML(err)
	}
	c.PricePerKWh = file.PricePerKWh
	if !within(c.PricePerKWh, 0, 1e6) {
		return c, errors.New("price_per_kwh must be from 0 to 1000000: write it as 0.30, with no currency")
	}
	c.Interval, err = file.interval()
	if err != nil {
		return c, err
	}
	c.History, err = file.limits()
	if err != nil {
		return c, err
	}
	c.Servers, err = file.targets()
	return c, err
}

// within holds for a setting that is left out, and not for NaN.
func within[T int64 | float64](setting *T, least, most T) bool {
	return setting == nil || (*setting >= least && *setting <= most)
}

func (s settings) interval() (time.Duration, error) {
	if s.Interval == "" {
		return 0, nil
	}
	interval, err := text.ParseDuration(s.Interval)
	if err != nil {
		return 0, errors.New(`interval is no duration: write it as "2s"`)
	}
	if err := session.CheckInterval(interval); err != nil {
		return 0, fmt.Errorf("interval %w", err)
	}
	return interval, nil
}

func (s settings) limits() (history.Limits, error) {
	limits := history.DefaultLimits
	if !within(s.HistoryDays, 0, 36500) {
		return limits, errors.New("history_days must be from 0, which keeps none, to 36500")
	}
	if !within(s.HistoryMB, 1, 1e6) {
		return limits, errors.New("history_mb must be from 1 to 1000000")
	}
	if s.HistoryDays != nil {
		limits.Age = time.Duration(*s.HistoryDays * float64(24*time.Hour))
	}
	if s.HistoryMB != nil {
		limits.Bytes = *s.HistoryMB * 1e6
	}
	return limits, nil
}

func (s settings) targets() (targets []discover.Target, _ error) {
	if len(s.Servers) > maxTargets {
		return nil, fmt.Errorf("%d servers are too many: the most is %d", len(s.Servers), maxTargets)
	}
	for i, written := range s.Servers {
		if written.URL == "" {
			return nil, fmt.Errorf(`server %d has no url: add url = "host:8080"`, i+1)
		}
		t, err := written.target()
		if err != nil {
			return nil, fmt.Errorf("server %d: %w", i+1, err)
		}
		clashes := func(earlier discover.Target) bool {
			sameName := t.Name != "" && earlier.Name == t.Name
			return sameName || earlier.URL == t.URL
		}
		if slices.ContainsFunc(targets, clashes) {
			return nil, fmt.Errorf("server %d has the name or url of an earlier one", i+1)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (s server) target() (discover.Target, error) {
	t, err := discover.ParseTarget(s.URL)
	if err != nil {
		return t, err
	}
	t.Name, t.Insecure = text.Clean(s.Name), s.Insecure
	t.User, t.Password = cmp.Or(s.User, t.User), cmp.Or(s.Password, t.Password)
	t.Key, err = CheckKey(s.Key)
	return t, err
}

// HoldsSecret says whether the file should be private.
func (c File) HoldsSecret() bool {
	return slices.ContainsFunc(c.Servers, func(t discover.Target) bool { return t.Key != "" || t.Password != "" })
}

// explainTOML names the line but never quotes it, as it may hold a key.
func explainTOML(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown setting %q: there are version, interval, history_days, history_mb, price_per_kwh, and [[server]] with name, url, api_key, user, password and insecure", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		return fmt.Errorf(`line %d, column %d is not valid here: write each setting as name = "text" or name = 14, and each server under [[server]]`, line, column)
	}
	return fmt.Errorf("is not valid TOML: %s", strings.TrimPrefix(err.Error(), "toml: "))
}

// CheckKey returns an API key as it is sent.
func CheckKey(key string) (string, error) {
	key = strings.TrimSpace(key)
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return "", errors.New("the API key holds a line break or another control character")
	}
	return key, nil
}
