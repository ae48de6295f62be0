package sample

import "strings"

// ServerID names a server among all hosts. Snapshots, events and runs hold it as its String, such as "gpu-box/8080".
type ServerID struct {
	// Host has no slash in it.
	Host string
	// Key is a sample's Server. It can have slashes, as a socket's path does.
	Key string
}

// ParseServerID undoes String.
func ParseServerID(id string) ServerID {
	host, key, _ := strings.Cut(id, "/")
	return ServerID{Host: host, Key: key}
}

func (id ServerID) String() string { return id.Host + "/" + id.Key }

// On is the same server where its machine goes by another name.
func (id ServerID) On(host string) ServerID { return ServerID{Host: host, Key: id.Key} }

// ServerID is that of the server which s tells of.
func (s Sample) ServerID() ServerID { return ServerID{Host: s.Host, Key: s.Server} }
