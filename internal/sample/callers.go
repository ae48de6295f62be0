package sample

// Callers is the connections to a server's port.
type Callers struct{}
