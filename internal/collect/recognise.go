package collect

import (
	"cmp"
	"context"
	"errors"

	"llmtop/internal/engines"
)

// recognise tries each engine in turn, and stops early if the server gives no answer at all.
func recognise(ctx context.Context, all []engines.Engine, c *engines.Client) (engines.Engine, error) {
	var first error
	for _, engine := range all {
		ok, err := engine.Recognise(ctx, c)
		if ok && err == nil {
			return engine, nil
		}
		if err != nil && !answeredWrongly(err) {
			return nil, cmp.Or(first, err)
		}
		if first == nil || engines.Denied(err) {
			first = err
		}
	}
	if first == nil {
		first = &engines.ReplyError{Reason: "answers, but not as an inference server: check the port and the path"}
	}
	return nil, first
}

// answeredWrongly is true for a reply that is an error, or of no use.
func answeredWrongly(err error) bool {
	_, badReply := errors.AsType[*engines.ReplyError](err)
	return badReply || engines.Code(err) != 0
}
