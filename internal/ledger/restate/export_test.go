package restate

const BatchSize = batchSize
