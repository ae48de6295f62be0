package discover

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"llmtop/internal/engines"
)

// Wish is what one llmtop wants watched. One finder serves all the llmtops of a user.
type Wish struct {
	ID      int      `json:"-"`
	Targets []Target `json:"targets,omitempty"`
	// Discover adds the servers found on this machine to the Targets, and those of Hinted that are not among them.
	Discover bool     `json:"discover,omitempty"`
	Hinted   []Target `json:"hinted,omitempty"`
}

// Alias is what a wish calls a server. Name is empty where the server goes by the name that it was found under.
type Alias struct{ Key, Name string }

// Aliases has, for each wish by its ID, the servers that it covers by their location's key. It is never changed.
type Aliases map[int]map[string]Alias

// SetWishes replaces what is looked for. A server goes by the key that its first wish gives it.
func (f *Finder) SetWishes(wishes []Wish) {
	f.wishes.Store(&wishes)
	f.LookAgain()
}

// Aliases are those of the last look. A wish that came since has no entry.
func (f *Finder) Aliases() Aliases {
	if aliases := f.aliases.Load(); aliases != nil {
		return *aliases
	}
	return nil
}

// Unwanted says whether the last look left a server out because nobody wishes for it any more.
func (f *Finder) Unwanted(key string) bool { return f.unwanted[key] }

// grant lists the servers that the wishes cover, each once, and notes each wish's key for them.
func (f *Finder) grant(local []Location) (all []Location) {
	aliases := Aliases{}
	for _, wish := range *f.wishes.Load() {
		covered := map[string]Alias{}
		earlier := len(all)
		for _, at := range f.locationsOf(wish, local) {
			alias := Alias{Key: at.Key, Name: at.Name}
			i := slices.IndexFunc(all[:earlier], func(other Location) bool {
				_, used := covered[other.Key]
				return !used && sameServer(at, other)
			})
			if i >= 0 {
				lendSecrets(&all[i].Endpoint, at)
				covered[all[i].Key] = alias
				continue
			}
			if earlier > 0 {
				at.Key = freeKey(at.Key, all)
			}
			all = append(all, at)
			covered[at.Key] = alias
		}
		aliases[wish.ID] = covered
	}
	f.unwanted = leftBehind(f.Aliases(), aliases)
	f.aliases.Store(&aliases)
	return all
}

// leftBehind has the keys of the servers that only withdrawn wishes covered.
func leftBehind(before, now Aliases) map[string]bool {
	keys := map[string]bool{}
	for id, covered := range before {
		if now[id] == nil {
			for key := range covered {
				keys[key] = true
			}
		}
	}
	for id, covered := range before {
		if now[id] != nil {
			for key := range covered {
				delete(keys, key)
			}
		}
	}
	return keys
}

// sameServer reports whether one poller can serve both. It cannot where their credentials or TLS settings
// differ: one llmtop's wrong key, or its --insecure, must not apply to another's target.
func sameServer(a, b Location) bool {
	x, y := a.Endpoint, b.Endpoint
	otherKey := x.Key != "" && y.Key != "" && x.Key != y.Key
	otherLogin := x.User != "" && y.User != "" && (x.User != y.User || x.Password != y.Password)
	otherTrust := x.Insecure != y.Insecure && a.Main == nil && strings.HasPrefix(x.URL, "https:")
	switch {
	case otherKey || otherLogin || otherTrust:
		return false
	case a.Main != nil && b.Main != nil:
		return a.Main == b.Main
	case a.ContainerID != "" && b.ContainerID != "" && a.Main == b.Main && a.InnerPort == b.InnerPort:
		return a.ContainerID == b.ContainerID
	case x.URL == "" || y.URL == "":
		return a.Key == b.Key
	}
	return Target{URL: x.URL}.Same(Target{URL: y.URL})
}

func lendSecrets(to *engines.Endpoint, lender Location) {
	from := lender.Endpoint
	if lender.Main != nil && from.Key == lender.Main.OwnKey() {
		*to = withOwnKey(*to, from)
	} else {
		to.Key = cmp.Or(to.Key, from.Key)
	}
	if to.User == "" {
		to.User, to.Password = from.User, from.Password
	}
}

func freeKey(key string, taken []Location) string {
	free := key
	for n := 2; slices.ContainsFunc(taken, func(at Location) bool { return at.Key == free }); n++ {
		free = key + "#" + strconv.Itoa(n)
	}
	return free
}
