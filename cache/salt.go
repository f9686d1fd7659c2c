package cache

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Salt returns the cache_salt that keeps a team's prompts apart from all others.
// A salt of the client's divides the team's cache further. Without the secret
// nobody can work out another team's, and so none can be asked for.
func Salt(secret []byte, team string, clientSalt []byte) jsonscan.Value {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "%d:%s%s", len(team), team, clientSalt)
	// Hex, as vLLM refuses some of base64's characters.
	return append(hex.AppendEncode([]byte(`"`), mac.Sum(nil)[:16]), '"')
}

// Marker returns the text that opens a team's conversations where a salt can't
// keep them apart. A model may repeat it, so it gives nothing of the salt away.
func Marker(salt jsonscan.Value) []byte {
	sum := sha256.Sum256(salt)
	return fmt.Appendf(nil, "[ref:%x]", sum[:6])
}
