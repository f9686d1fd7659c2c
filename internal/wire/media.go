package wire

import (
	"bytes"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// mediaTally is the images, sounds and files found in some JSON.
type mediaTally struct {
	count  int
	long   int // how many of them are not pictures
	inline int // how many of the long ones have their data in the request
	bytes  int // how much of the JSON the model does not read as text
}

func (t *mediaTally) add(other mediaTally) {
	t.count += other.count
	t.long += other.long
	t.inline += other.inline
	t.bytes += other.bytes
}

// scanMedia reads a content part, or a list of them, and tallies the media at any depth.
func scanMedia(s *jsonscan.Scanner) (tally mediaTally) {
	if s.Kind() != jsonscan.Object {
		for parts := s.Array(); parts.Next(); {
			tally.add(scanMedia(s))
		}
		return tally
	}
	var finder mediaFinder
	start, textBytes := s.Pos(), 0
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "type":
			finder.kind = s.Value().Bytes()
		case "text", "title", "context":
			textBytes += s.Span().Len()
		default:
			finder.scanMember(members.Key, s)
		}
	}
	tally = finder.tally()
	if finder.isMedia && tally.count == 1 {
		tally.bytes = s.Pos() - start - textBytes // its type and options are not read either
	}
	return tally
}

// mediaFinder looks through the members of one part or message, which come in any order.
type mediaFinder struct {
	kind      []byte // its type
	isMedia   bool
	isPicture bool
	isInline  bool
	found     mediaTally
	// payloadBytes is the size of members that count as media only if the type turns out to say so.
	payloadBytes int
}

func (f *mediaFinder) scanMember(key []byte, s *jsonscan.Scanner) {
	if s.Kind() == jsonscan.Null {
		return
	}
	switch string(key) {
	case "image_url", "video_url", "audio_url", "file_url", "file_id", "input_audio",
		"image", "video", "audio", "image_embeds", "audio_embeds":
		f.isMedia, f.isPicture = true, f.isPicture || bytes.HasPrefix(key, []byte("image"))
		f.found.bytes += s.Span().Len()
	case "images":
		for images := s.Array(); images.Next(); {
			f.found.add(mediaTally{count: 1, bytes: s.Span().Len()})
		}
	case "file_data":
		f.addFile(s.Value())
	case "file":
		if s.Kind() == jsonscan.Object {
			f.found.add(scanMedia(s))
		}
	case "source":
		if s.Kind() == jsonscan.Object {
			f.scanSource(s)
		}
	case "content", "output", "outputs": // a tool's result holds parts of its own
		f.found.add(scanMedia(s))
	case "result", "url", "data":
		f.payloadBytes += s.Span().Len()
	}
}

// base64Overhead returns how much longer so many bytes of base64 are than what they encode.
func base64Overhead(encoded int) int { return encoded / 4 }

// addFile takes a file given as a data URL. A text file is as many tokens as its text.
func (f *mediaFinder) addFile(data jsonscan.Value) {
	if mediaType, ok := bytes.CutPrefix(data, []byte(`"data:`)); ok && isTextType(mediaType) {
		f.found.bytes += base64Overhead(len(data))
		return
	}
	f.isMedia, f.isInline = true, bytes.HasPrefix(data, []byte(`"data:`))
	f.found.bytes += len(data)
}

// isTextType reports whether escaped text starts with a media type that models read as text.
func isTextType(escaped []byte) bool {
	if subtype, ok := bytes.CutPrefix(escaped, []byte("application")); ok {
		subtype = bytes.TrimLeft(subtype, `\/`)
		return bytes.HasPrefix(subtype, []byte("json")) || bytes.HasPrefix(subtype, []byte("xml"))
	}
	return bytes.HasPrefix(escaped, []byte("text"))
}

// scanSource reads the source of one of Anthropic's images or documents.
func (f *mediaFinder) scanSource(s *jsonscan.Scanner) {
	var kind, mediaType []byte
	var within mediaTally
	start := s.Pos()
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "type":
			kind = s.Value().Bytes()
		case "media_type":
			mediaType = s.Value().Escaped()
		case "content":
			within = scanMedia(s)
		}
	}
	switch size := s.Pos() - start; {
	case string(kind) == "text" || string(kind) == "content":
		f.found.add(within)
	case isTextType(mediaType):
		f.found.bytes += base64Overhead(size)
	default:
		f.isMedia, f.isInline = true, string(kind) == "base64"
		f.found.bytes += size
	}
}

func (f *mediaFinder) tally() mediaTally {
	tally, isMedia := f.found, f.isMedia
	switch string(f.kind) {
	case "image", "audio", "video", "image_generation_call":
		isMedia = isMedia || f.payloadBytes > 0
		tally.bytes += f.payloadBytes
	}
	if isMedia {
		tally.count++
		if !f.isPicture && !bytes.Contains(f.kind, []byte("image")) && string(f.kind) != "computer_screenshot" {
			tally.long++
			if f.isInline {
				tally.inline++
			}
		}
	}
	return tally
}
