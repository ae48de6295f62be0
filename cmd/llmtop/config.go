package main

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
	"llmtop/internal/text"
)

const (
	configVersion = 1
	maxConfig     = 1 << 20
)

// config is the config file, checked.
type config struct {
	// path is empty if there is no file.
	path     string
	interval time.Duration
	servers  []discover.Target
	// historyDays and historyMB are nil where not set.
	historyDays *float64
	historyMB   *int64
	// pricePerKWh is nil where not set. It is in any currency.
	pricePerKWh *float64
}

type configFile struct {
	Version     int      `toml:"version"`
	Interval    string   `toml:"interval"`
	HistoryDays *float64 `toml:"history_days"`
	HistoryMB   *int64   `toml:"history_mb"`
	PricePerKWh *float64 `toml:"price_per_kwh"`
	Servers     []struct {
		Name     string `toml:"name"`
		URL      string `toml:"url"`
		Key      string `toml:"api_key"`
		User     string `toml:"user"`
		Password string `toml:"password"`
		Insecure bool   `toml:"insecure"`
	} `toml:"server"`
}

func configPath() string {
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

func loadConfig(path string) (config, error) {
	// A home that is closed to us, as after su, holds no config of ours.
	if _, err := os.Lstat(path); err != nil {
		return config{}, nil //nolint:nilerr // no file is no fault
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return config{}, fmt.Errorf("%s is a link to nothing", path)
	} else if err != nil {
		return config{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxConfig+1))
	if err != nil {
		return config{}, err
	}
	c, err := parseConfig(text)
	if c.path = path; err != nil {
		return config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parseConfig(raw []byte) (c config, err error) {
	if len(raw) > maxConfig {
		return c, errors.New("is larger than 1 MiB")
	}
	var file configFile
	err = toml.NewDecoder(bytes.NewReader(raw)).DisallowUnknownFields().Decode(&file)
	if file.Version > configVersion || file.Version < 0 {
		return c, fmt.Errorf("is of version %d, and this llmtop reads version %d: upgrade it", file.Version, configVersion)
	}
	if err != nil {
		return c, explainTOML(err)
	}
	if file.Interval != "" {
		if c.interval, err = text.ParseDuration(file.Interval); err != nil {
			return c, errors.New(`interval is no duration: write it as "2s"`)
		}
		if err := checkInterval(c.interval); err != nil {
			return c, fmt.Errorf("interval %w", err)
		}
	}
	c.historyDays, c.historyMB = file.HistoryDays, file.HistoryMB
	if err := c.checkLimits(); err != nil {
		return c, err
	}
	if len(file.Servers) > maxTargets {
		return c, fmt.Errorf("%d servers are too many: the most is %d", len(file.Servers), maxTargets)
	}
	c.pricePerKWh = file.PricePerKWh
	if price := c.pricePerKWh; price != nil && !(*price >= 0 && *price <= 1e6) {
		return c, errors.New("price_per_kwh must be from 0 to 1000000: write it as 0.30, with no currency")
	}
	for i, s := range file.Servers {
		if s.URL == "" {
			return c, fmt.Errorf(`server %d has no url: add url = "host:8080"`, i+1)
		}
		t, err := discover.ParseTarget(s.URL)
		if err != nil {
			return c, fmt.Errorf("server %d: %w", i+1, err)
		}
		t.Name, t.Insecure = text.Clean(s.Name), s.Insecure
		t.User, t.Password = cmp.Or(s.User, t.User), cmp.Or(s.Password, t.Password)
		if t.Key, err = checkKey(s.Key); err != nil {
			return c, fmt.Errorf("server %d: %w", i+1, err)
		}
		if slices.ContainsFunc(c.servers, func(o discover.Target) bool { return o.URL == t.URL || (o.Name == t.Name && t.Name != "") }) {
			return c, fmt.Errorf("server %d has the name or url of an earlier one", i+1)
		}
		c.servers = append(c.servers, t)
	}
	return c, nil
}

// explainTOML names the line but never quotes it, as it may hold a key.
func explainTOML(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown setting %q: there are version, interval, history_days, history_mb, price_per_kwh, and [[server]] with name, url, api_key, user, password and insecure", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		return fmt.Errorf(`line %d, column %d is not valid here: write each setting as name = "value", and each server under [[server]]`, line, column)
	}
	return fmt.Errorf("is not valid TOML: %s", strings.TrimPrefix(err.Error(), "toml: "))
}

func checkKey(key string) (string, error) {
	key = strings.TrimSpace(key)
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return "", errors.New("the API key holds a line break or another control character")
	}
	return key, nil
}

// withNames adds to a bad target's error the names that would have done.
func (c config) withNames(err error) error {
	var names []string
	for _, s := range c.servers {
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	if names == nil {
		return err
	}
	return fmt.Errorf("%w, or a name from the config file: %s", err, strings.Join(names, ", "))
}

// The bounds are in the config file alone, as every llmtop that records must agree on them.
func (c config) limits() history.Limits {
	limits := history.DefaultLimits
	if c.historyDays != nil {
		limits.Age = time.Duration(*c.historyDays * float64(24*time.Hour))
	}
	if c.historyMB != nil {
		limits.Bytes = *c.historyMB * 1e6
	}
	return limits
}

func (c config) checkLimits() error {
	if days := c.historyDays; days != nil && !(*days >= 0 && *days <= 36500) {
		return errors.New("history_days must be from 0, which keeps none, to 36500")
	}
	if mb := c.historyMB; mb != nil && (*mb < 1 || *mb > 1e6) {
		return errors.New("history_mb must be from 1 to 1000000")
	}
	return nil
}
