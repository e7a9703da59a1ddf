"""Each image's vector under each encoder, in immutable fp16 shards."""
