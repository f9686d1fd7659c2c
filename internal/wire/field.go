package wire

import "bytes"

// Field is a top-level member of a request that the gateway reads or edits.
type Field uint8

// The known fields. None may appear twice in a body, since the gateway and the
// engine could then act on different values.
const (
	noField Field = iota
	FieldBackground
	FieldCacheSalt
	FieldChatTemplateKwargs
	FieldContinueFinalMessage
	FieldConversation
	FieldDocuments
	FieldInput
	FieldInstructions
	FieldMaxCompletionTokens
	FieldMaxOutputTokens
	FieldMaxTokens
	FieldMessages
	FieldModel
	FieldN
	FieldPreviousResponseID
	FieldPriority
	FieldPrompt
	FieldQuery
	FieldReasoningEffort
	FieldRequestID
	FieldSafetyIdentifier
	FieldServiceTier
	FieldStore
	FieldStream
	FieldStreamOptions
	FieldSystem
	FieldTools
	FieldUser
	fieldCount
)

var fieldNames = [fieldCount]string{
	FieldBackground:           "background",
	FieldCacheSalt:            "cache_salt",
	FieldChatTemplateKwargs:   "chat_template_kwargs",
	FieldContinueFinalMessage: "continue_final_message",
	FieldConversation:         "conversation",
	FieldDocuments:            "documents",
	FieldInput:                "input",
	FieldInstructions:         "instructions",
	FieldMaxCompletionTokens:  "max_completion_tokens",
	FieldMaxOutputTokens:      "max_output_tokens",
	FieldMaxTokens:            "max_tokens",
	FieldMessages:             "messages",
	FieldModel:                "model",
	FieldN:                    "n",
	FieldPreviousResponseID:   "previous_response_id",
	FieldPriority:             "priority",
	FieldPrompt:               "prompt",
	FieldQuery:                "query",
	FieldReasoningEffort:      "reasoning_effort",
	FieldRequestID:            "request_id",
	FieldSafetyIdentifier:     "safety_identifier",
	FieldServiceTier:          "service_tier",
	FieldStore:                "store",
	FieldStream:               "stream",
	FieldStreamOptions:        "stream_options",
	FieldSystem:               "system",
	FieldTools:                "tools",
	FieldUser:                 "user",
}

var fieldsByName = func() map[string]Field {
	byName := make(map[string]Field, fieldCount)
	for field := noField + 1; field < fieldCount; field++ {
		byName[fieldNames[field]] = field
	}
	return byName
}()

// lookalike returns the field that key is but for its case, among those that
// decide what a request may use and how it is billed. An engine written in Go
// ignores case, and so would act on a value that the gateway had passed over.
func lookalike(key []byte) Field {
	for _, field := range [...]Field{
		FieldModel, FieldStream, FieldStreamOptions, FieldPreviousResponseID,
		FieldMaxTokens, FieldMaxCompletionTokens, FieldMaxOutputTokens,
	} {
		if bytes.EqualFold(key, []byte(fieldNames[field])) {
			return field
		}
	}
	return noField
}

// String returns the field's key.
func (f Field) String() string { return fieldNames[f] }
