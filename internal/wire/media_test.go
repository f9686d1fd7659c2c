package wire

import (
	"fmt"
	"strings"
	"testing"
)

func TestMediaIsFoundWhereverItSits(t *testing.T) {
	data := strings.Repeat("A", 50_000)
	for name, c := range map[string]struct {
		api     *Dialect
		members string
	}{
		"a screenshot":         {Responses, `"input":[{"type":"computer_call_output","call_id":"c","output":{"type":"computer_screenshot","image_url":"data:image/png;base64,%s"}}]`},
		"a generated image":    {Responses, `"input":[{"result":"%s","type":"image_generation_call"}]`},
		"an interpreter's":     {Responses, `"input":[{"type":"code_interpreter_call","outputs":[{"type":"logs","logs":"ok"},{"type":"image","url":"data:image/png;base64,%s"}]}]`},
		"a PDF":                {Chat, `"messages":[{"role":"user","content":[{"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,%s"}}]}]`},
		"a sound":              {Chat, `"messages":[{"role":"user","content":[{"type":"input_audio","input_audio":{"data":"%s","format":"wav"}}]}]`},
		"a spoken answer":      {Chat, `"messages":[{"role":"assistant","audio":{"id":"a","data":"%s"},"content":"hi"}]`},
		"beside the content":   {Chat, `"messages":[{"role":"user","content":"hi","images":["%s"]}]`},
		"a fetched PDF":        {Messages, `"messages":[{"role":"assistant","content":[{"type":"web_fetch_tool_result","content":{"content":{"type":"document","source":{"type":"base64","data":"%s"}}}}]}]`},
		"inside a document":    {Messages, `"messages":[{"role":"user","content":[{"type":"document","source":{"content":[{"type":"image","source":{"data":"%s"}}],"type":"content"}}]}]`},
		"a document to rerank": {Rerank, `"query":"q","documents":["text",{"image":"%s"}]`},
		"an image to embed":    {Embeddings, `"input":[{"image":"%s"}]`},
	} {
		text, media := scanned(t, c.api, `{"model":"m",`+fmt.Sprintf(c.members, data)+"}").Prompt.Size()
		if text <= 0 || text > 200 || media != 1 {
			t.Errorf("%s: %d bytes of text and %d media", name, text, media)
		}
	}
}

func TestMediaIsFoundAfterThousandsOfMessages(t *testing.T) {
	turns := strings.Repeat(`{"role":"user","content":"a"},`, maxMessages+1)
	picture := `{"role":"user","content":[{"image_url":{"url":"` + strings.Repeat("A", 50_000) + `"}}]}`
	text, media := scanned(t, Chat, `{"model":"m","messages":[`+turns+picture+`]}`).Prompt.Size()
	if text > 4*maxMessages || media != 1 {
		t.Errorf("%d bytes of text and %d media", text, media)
	}
}

func TestTextDocumentsAreText(t *testing.T) {
	data := strings.Repeat("A", 40_000)
	for name, c := range map[string]struct {
		api         *Dialect
		part        string
		text, media int
	}{
		"plain":             {Messages, `{"type":"document","source":{"data":"%s","media_type":"text/plain","type":"text"}}`, 40_000, 0},
		"in blocks":         {Messages, `{"type":"document","source":{"type":"content","content":[{"type":"text","text":"%s"}]}}`, 40_000, 0},
		"about a PDF":       {Messages, `{"type":"document","context":"%s","source":{"type":"url","url":"u"}}`, 40_000, 1},
		"beside an image":   {Chat, `{"type":"text","text":"%s","image_url":"u"}`, 40_000, 1},
		"a file, in base64": {Chat, `{"type":"file","file":{"file_data":"data:text\/csv;base64,%s"}}`, 30_000, 0},
	} {
		text, media := scanned(t, c.api, `{"model":"m","messages":[{"role":"user","content":[`+fmt.Sprintf(c.part, data)+"]}]}").Prompt.Size()
		if text < c.text || text > c.text+200 || media != c.media {
			t.Errorf("%s: %d bytes of text and %d media", name, text, media)
		}
	}
}
