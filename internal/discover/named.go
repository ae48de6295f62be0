package discover

import (
	"cmp"
	"slices"
	"strings"

	"llmtop/internal/engines"
	"llmtop/internal/text"
)

// targetLocation ties a target to the process that serves it, if that is on this machine.
func (f *Finder) targetLocation(t Target, local []Location) Location {
	if name, ok := strings.CutPrefix(t.URL, "docker://"); ok {
		l := f.namedContainerLocation(name, local)
		l.Key, l.Name = cmp.Or(t.Name, name), cmp.Or(t.Name, l.Name)
		l.Endpoint.Key = cmp.Or(t.Key, l.Endpoint.Key)
		l.Endpoint.User, l.Endpoint.Password = t.User, t.Password
		l.Endpoint.Insecure = l.Endpoint.Insecure || t.Insecure
		f.settled = f.settled && !l.Pending
		return l
	}
	at := AddressOf(t.URL)
	var l Location
	i := slices.IndexFunc(local, func(l Location) bool { return l.serves(at) })
	switch {
	case i >= 0:
		l = local[i]
	case at.Loopback():
		l = f.portOwnerLocation(at.Port)
	}
	l.Key = cmp.Or(t.Name, text.Clean(at.key()))
	l.Name, l.Label = t.Name, text.Clean(at.label())
	l.Endpoint = withOwnKey(t.endpoint(), l.Endpoint)
	return l
}

// withOwnKey gives a target that has no key the one that its process was found with.
// That may go only to the address where the process was seen to listen.
func withOwnKey(target, found engines.Endpoint) engines.Endpoint {
	if target.Key != "" || found.Key == "" {
		return target
	}
	at, own := AddressOf(target.URL), AddressOf(found.URL)
	switch {
	case at.Host == own.Host && at.Socket == own.Socket:
		target.Key = found.Key
	case at.Host == "localhost" && own.Host == "127.0.0.1": // the name also stands for ::1, which anyone may hold
		target.URL, target.Key = strings.Replace(target.URL, at.Host, own.Host, 1), found.Key
	}
	return target
}

// serves reports whether a local server is the one that a target leads to.
func (l Location) serves(target Address) bool {
	switch {
	case l.Endpoint.URL == "" || l.Endpoint.Dial != nil:
		return false
	case l.Main == nil || l.InnerPort != 0:
		return AddressOf(l.Endpoint.URL).serves(target)
	}
	return slices.ContainsFunc(l.Main.addresses(l.Endpoint.URL), func(own Address) bool { return own.serves(target) })
}

// portOwnerLocation has the processes of a local server that no engine's command line matched.
func (f *Finder) portOwnerLocation(port int) Location {
	pids := f.owners.tree(f.table, port)
	if pids == nil {
		return Location{}
	}
	owner, _ := f.table.Get(pids[0])
	return Location{
		PIDs: pids, Scope: f.scopeOf(owner, f.containers.Containers()),
		MayForward: !engines.MayBeRenamed(f.options.Engines, owner.Name),
	}
}
