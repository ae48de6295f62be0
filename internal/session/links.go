package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"llmtop/internal/child"
	"llmtop/internal/discover"
	"llmtop/internal/remote"
)

// SSH says how to reach ssh hosts.
type SSH struct {
	// Command is as the user typed it. Without it, LLMTOP_SSH or ssh is used.
	Command string
	// Install first copies From to each host, or this program where From is empty.
	Install bool
	From    string
	// Messages takes ssh's prompts, and what else the user should see while it connects.
	Messages io.Writer
}

func (o SSH) check(hosts int) error {
	if o.From != "" && !o.Install {
		return errors.New("--from names the file for --install: add --install")
	}
	if o.Install && hosts == 0 {
		return errors.New("--install needs a target such as ssh://gpu-box")
	}
	if o.From == "" {
		return nil
	}
	info, err := os.Stat(o.From)
	if err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("--from %s is no file: name a build of llmtop", o.From)
	}
	return nil
}

func (s *Session) connect(ctx context.Context, hosts []discover.Target) error {
	o := s.options.SSH
	if err := o.check(len(hosts)); err != nil {
		return UsageError{err}
	}
	if len(hosts) == 0 {
		return nil
	}
	command, err := child.Split(cmp.Or(o.Command, os.Getenv("LLMTOP_SSH"), "ssh"))
	if err != nil {
		return UsageError{fmt.Errorf(`--ssh or LLMTOP_SSH is no command such as "ssh -F FILE": %w`, err)}
	}
	targets, err := sshTargets(hosts, s.host)
	if err != nil {
		return UsageError{err}
	}
	s.links = remote.Connect(ctx, targets, remote.Options{
		SSH: command, Interval: s.options.Interval, BandwidthGBs: s.options.BandwidthGBs,
		Install: o.Install, From: o.From, Messages: o.Messages,
	})
	var unfit []error
	for _, link := range s.links {
		if _, err := link.Opened(); remote.Unfit(err) {
			unfit = append(unfit, fmt.Errorf("%s: %w", link.Name, err))
		}
	}
	// While some host works, one that does not only gets a row that says why.
	noneWorks := len(unfit) == len(s.links)
	installFailed := o.Install && len(unfit) > 0
	if noneWorks || installFailed {
		return errors.Join(unfit...)
	}
	return ctx.Err()
}

// sshTargets gives each host its name from the config file, where that name is free.
func sshTargets(hosts []discover.Target, ownName string) ([]remote.Target, error) {
	var urls []string
	for _, host := range hosts {
		urls = append(urls, host.URL)
	}
	targets, err := remote.ParseTargets(urls, ownName)
	if len(targets) != len(hosts) {
		return targets, err
	}
	for i, host := range hosts {
		taken := host.Name == ownName || slices.ContainsFunc(targets, func(t remote.Target) bool { return t.Name == host.Name })
		if host.Name != "" && !taken && !strings.Contains(host.Name, "/") {
			targets[i].Name = host.Name
		}
	}
	return targets, err
}

// Links are those to the ssh hosts.
func (s *Session) Links() []*remote.Link { return s.links }

// Link returns the link to an ssh host, or nil for any other host.
func (s *Session) Link(host string) *remote.Link {
	for _, link := range s.links {
		if link.Name == host {
			return link
		}
	}
	return nil
}
