package ledger

// OtherModels has, by a model's name, the ids that engines have listed beside it.
var OtherModels = Shelf[[]string]{"other_models"}
