package webhook

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

// event is an entry on its way to one webhook.
type event struct {
	gateway string
	entry   audit.Entry
	queued  time.Time
}

// message is what a Slack incoming webhook takes, with two fields for programs.
type message struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`

	Gateway string          `json:"gateway"`
	Entry   json.RawMessage `json:"entry"`
}

// slackEscaper escapes the three characters with which Slack's text makes a mention or a disguised link.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (e event) body() []byte {
	// The text is cut before it is escaped, so that no escape is split. The entry has the whole text.
	text := fmt.Sprintf("[%.100s] %.2000s", e.gateway, e.entry.Summary())
	if e.entry.By != audit.Automatic {
		text += fmt.Sprintf(" (by %.100s)", e.entry.By)
	}
	body, _ := json.Marshal(message{Text: slackEscaper.Replace(audit.OneLine(text)), Gateway: e.gateway, Entry: e.entry.JSON()}) // always encodes
	return body
}
