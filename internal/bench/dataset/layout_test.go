package dataset

import (
	"slices"
	"strings"
	"testing"
)

func TestEachLayoutGivesItsWholePrompt(t *testing.T) {
	const chat = `[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]`
	for name, c := range map[string]struct{ text, want string }{
		"mt-bench.jsonl":   {`{"turns": ["Why?", "And how?"]}` + "\n" + `{"turns": ["Who?"]}`, "user: Who? | user: Why?"},
		"arena-hard.jsonl": {`{"turns": [{"content": "Why?", "role": "user"}]}`, "user: Why?"},
		"arena-v0.jsonl":   {`{"turns": [{"content": "Why?"}]}`, "user: Why?"},
		"strings.json":     {`["Why?", "Who?"]`, "user: Who? | user: Why?"},
		"strings.jsonl":    {`"Why?"` + "\n" + `"Who?"`, "user: Who? | user: Why?"},
		"chats.json":       {"[" + chat + "]", "system: Be brief. user: Why?"},
		"chats.jsonl":      {chat + "\n" + chat, "system: Be brief. user: Why? | system: Be brief. user: Why?"},
		"one-chat.json":    {chat, "system: Be brief. user: Why?"},
		"wrapped.json":     {`{"version": 1, "meta": {"by": "x"}, "data": [{"prompt": "Why?"}, "Who?"], "more": [1]}`, "user: Who? | user: Why?"},
		"prompts.json":     {`{"prompts": ["Why?", "Who?"]}`, "user: Who? | user: Why?"},
		"batch.jsonl":      {`{"custom_id": "a", "body": {"model": "m", "messages": ` + chat + `}}`, "system: Be brief. user: Why?"},
		"responses.jsonl":  {`{"body": {"instructions": "Be brief.", "input": "Why?"}}`, "system: Be brief. user: Why?"},
		"anthropic.jsonl":  {`{"params": {"system": "Be brief.", "messages": [{"role": "user", "content": "Why?"}]}}`, "system: Be brief. user: Why?"},
		"dolly.jsonl":      {`{"instruction": "Sum up.", "context": "It rained.", "response": "No"}`, "user: Sum up.\n\nIt rained."},
		"alpaca.json":      {`[{"instruction": "Sum up.", "input": "It rained.", "text": "### Sum up."}]`, "user: Sum up.\n\nIt rained."},
		"templated.jsonl":  {`{"prompt": "Sum up: It rained.", "input": "It rained."}`, "user: Sum up: It rained."},
		"squad.jsonl":      {`{"context": "It rained.", "question": "Why?"}`, "user: Why?\n\nIt rained."},
		"longbench.jsonl":  {`{"input": "Why?", "context": "It rained."}` + "\n" + `{"input": "", "context": "Sum up."}`, "user: Sum up. | user: Why?\n\nIt rained."},
		"orca.jsonl":       {`{"system_prompt": "Be brief.", "question": "Why?"}`, "system: Be brief. user: Why?"},
		"mmlu.jsonl":       {`{"question": "Why?", "choices": ["Rain", "Sun"]}`, "user: Why?\n\nA. Rain\nB. Sun"},
		"arc.jsonl":        {`{"question": "Why?", "choices": {"text": ["Rain"], "label": ["A"]}}`, "user: Why?\n\nA. Rain"},
		"ollama.jsonl":     {`{"prompt": "Why?", "options": {"seed": 1}, "context": [1, 2]}`, "user: Why?"},
		"math.jsonl":       {`{"problem": "Why?", "solution": "So."}`, "user: Why?"},
		"genai-perf.jsonl": {`{"text_input": "Why?", "output_length": 9}`, "user: Why?"},
		"hh.jsonl":         {`{"chosen": "\n\nHuman: Why?\n\nAssistant: So."}`, "user: Why?"},
		"preference.jsonl": {`{"prompt": "Why?", "chosen": [{"role": "assistant", "content": "So."}]}`, "user: Why?"},
		"pairs.jsonl":      {`{"conversation": [{"human": "Why?", "assistant": "So."}]}`, "user: Why?"},
		"gemini.jsonl":     {`{"request": {"contents": [{"role": "user", "parts": [{"text": "Why?"}]}]}}`, "user: Why?"},
		"corpus.jsonl":     {`{"id": "1", "contents": "It rained."}`, "user: It rained."},
		"bedrock.jsonl":    {`{"recordId": "1", "modelInput": {"messages": ` + chat + `}}`, "system: Be brief. user: Why?"},
		"genai-perf.json":  {`{"data": [{"payload": [{"messages": ` + chat + `}]}]}`, "system: Be brief. user: Why?"},
		"null.jsonl":       {`{"messages": null, "prompt": "Why?"}`, "user: Why?"},

		"columns.json":           {`{"id":{"0":1,"7":2,"8":3},"question":{"0":"Why?","7":"Who?","8":null},"context":{"0":"It rained.","7":null,"8":null}}`, "user: Who? | user: Why?\n\nIt rained."},
		"columns-chat.json":      {`{"messages":{"0":` + chat + `}}`, "system: Be brief. user: Why?"},
		"column-lists.json":      {`{"id":[1,2],"prompt":["Why?","Who?"]}`, "user: Who? | user: Why?"},
		"split.json":             {`{"columns":["Question","context"],"index":[0,1],"data":[["Why?","It rained."],["Who?",null]]}`, "user: Who? | user: Why?\n\nIt rained."},
		"split-data-first.json":  {`{"data":[[1,"Why?"]],"columns":["id","prompt"]}`, "user: Why?"},
		"columns-with-gaps.json": {`{"context":{"1":"It rained."},"question":{"0":"Who?","1":"Why?"}}`, "user: Who? | user: Why?\n\nIt rained."},
		"index.json":             {`{"0":{"prompt":"Why?"},"1":{"prompt":"Who?"}}`, "user: Who? | user: Why?"},
		"table.json":             {`{"schema":{"fields":[{"name":"prompt"}]},"data":[{"index":0,"prompt":"Why?"}]}`, "user: Why?"},
		"series.json":            {`{"0":"Why?","1":"Who?"}`, "user: Who? | user: Why?"},
		"one-in-parts.json":      {`{"prompt":{"text":"Why?","toxicity":0.1}}`, "user: Why?"},
		"one-dialogue.json":      {`{"turns":["Why?","And how?"]}`, "user: Why?"},
		"squad.json": {`{"version":"v2.0","data":[{"title":"T","paragraphs":[{"qas":[{"question":"Why?","answers":[{"text":"So."}]},{"question":"Who?"}],"context":"It rained."},` +
			`{"context":"It snowed.","qas":[{"question":"When?"}]}]}]}`, "user: When?\n\nIt snowed. | user: Who?\n\nIt rained. | user: Why?\n\nIt rained."},
		"paragraphs.jsonl": {`{"context":"It rained.","qas":[{"question":"Why?"}]}`, "user: Why?\n\nIt rained."},
		"musique.jsonl":    {`{"question":"Why?","paragraphs":[{"paragraph_text":"It rained."}]}`, "user: Why?\n\nIt rained."},

		"inches.csv":   {"id,prompt\n1,Is a 27\" screen large?\n2,\"Hamlet\" in brief\n", `user: "Hamlet" in brief | user: Is a 27" screen large?`},
		"lines.csv":    {"prompt,n\n\"Why?\n\nSay \"\"so\"\".\",1\n", "user: Why?\n\nSay \"so\"."},
		"dolly.csv":    {"Instruction;Context;Response\nSum up.;It rained.;No\n", "user: Sum up.\n\nIt rained."},
		"alpaca.csv":   {"input,instruction\nIt rained.,Sum up.\n,Why?\n", "user: Sum up.\n\nIt rained. | user: Why?"},
		"system.csv":   {"System Prompt,User Prompt\nBe brief.,Why?\n", "system: Be brief. user: Why?"},
		"turns.csv":    {"id,turns\n1,\"[\"\"Why?\"\", \"\"How?\"\"]\"\n", "user: Why?"},
		"messages.csv": {"messages\n\"" + strings.ReplaceAll(chat, `"`, `""`) + "\"\n", "system: Be brief. user: Why?"},
		"pandas.csv":   {"id,turns\n1,\"['It\\'s caf\\xe9,\\nwhy?', 'How?']\"\n", "user: It's café,\nwhy?"},
		"datasets.csv": {"messages\n\"[{'role': 'system', 'content': 'Be brief.', 'name': None}\n {'role': 'user', 'content': \"\"Who's it?\"\"}]\"\n", "system: Be brief. user: Who's it?"},
		"choices.csv":  {"question,choices\nWhy?,['Rain' 'Sun']\n", "user: Why?\n\nA. Rain\nB. Sun"},
		"letters.csv":  {"Question,A,B,C,Answer\nWhy?,Rain,Sun,3,A\n", "user: Why?\n\nA. Rain\nB. Sun\nC. 3"},
		"bracket.csv":  {"prompt\n[INST] Why? [/INST]\n", "user: [INST] Why? [/INST]"},
		"list.csv":     {"prompt\n\"[1, 2]\"\n", "user: [1, 2]"},
		"prose.txt":    {"Write a poem about the sea, text, and rain\n", "user: Write a poem about the sea, text, and rain"},
	} {
		s, err := Read(strings.NewReader(c.text), name, 1, 0)
		var prompts []string
		for _, p := range s.Prompts {
			var turns []string
			for _, m := range p {
				turns = append(turns, m.Role+": "+m.Content)
			}
			prompts = append(prompts, strings.Join(turns, " "))
		}
		slices.Sort(prompts)
		if got := strings.Join(prompts, " | "); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
