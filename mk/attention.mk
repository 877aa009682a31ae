# Each line of attention.jsonl becomes a C initialiser, so that geok_bench needs no file.

$(BUILD)/gen/attention_cases.h: tools/workloads/attention.jsonl
	$(call step,GEN)
	$(Q)sed -e 's/"\([a-z_]*\)" *:/.\1 = /g' -e 's/\[/LENGTHS(/g' -e 's/\]/)/g' -e 's/} *$$/},/' $< >$@

$(BUILD)/obj/tools/workloads/paged_attention.o tidy/tools/workloads/paged_attention.c: \
	$(BUILD)/gen/attention_cases.h
