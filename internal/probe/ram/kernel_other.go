//go:build !amd64 && !arm64

package ram

func fastest() kernel { return portable }
