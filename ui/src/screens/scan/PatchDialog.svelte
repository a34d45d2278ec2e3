<script lang="ts">
  import type { Target } from "../../generated/api";
  import { count, place } from "../../lib/format";
  import { Attempt, Query } from "../../lib/query.svelte";
  import { session } from "../../lib/session.svelte";
  import { call } from "../../lib/shell";
  import { toasts } from "../../lib/toasts.svelte";
  import Dialog from "../../parts/Dialog.svelte";
  import Diff from "../../parts/Diff.svelte";
  import Loaded from "../../parts/Loaded.svelte";
  import More from "../../parts/More.svelte";
  import ProblemNotice from "../../parts/ProblemNotice.svelte";
  import Prose from "../../parts/Prose.svelte";

  let {
    folder,
    target,
    entry,
    close,
  }: { folder: string; target: Target; entry: string | null; close: () => void } = $props();
  let review = $state(false);
  const undoing = new Attempt();
  const query = new Query(
    () => (void session.visit, call("preview_fix", { folder, target, entry, review, expect: null })),
  );

  async function undo(project: string) {
    const { restored } = await call("undo_fix", { folder: project });
    session.visit += 1;
    toasts.show({ text: `Restored ${count(restored.length, "file")}.` });
  }

  async function apply() {
    const patch = await call("apply_fix", { folder, target, entry, review, expect: query.value?.id ?? null });
    session.visit += 1;
    const action = { label: "Undo", run: () => undo(patch.folder) };
    toasts.show({ text: `Patched ${count(patch.files.length, "file")}.`, action });
  }
</script>

<Dialog
  title="The patch"
  action="Apply the patch"
  submit={apply}
  ready={!query.loading && !!query.value?.files.length}
  wide
  {close}
>
  <p class="muted">
    It makes the code choose its device, so that it still runs on CUDA. You can undo it byte for byte.
  </p>
  <div class="row">
    <label class="row">
      <input type="checkbox" bind:checked={review} />Include the changes that need review
    </label>
    <span class="grow"></span>
    {#if query.value?.can_undo}
      <button type="button" onclick={() => undoing.run(() => undo(folder))}>Undo the last patch</button>
    {/if}
  </div>
  <ProblemNotice problem={undoing.problem} />
  <Loaded {query}>
    {#snippet children({ files, left })}
      {#if !files.length}<p><strong>There is nothing that the patch can change.</strong></p>{/if}
      {#if left.length}
        <details>
          <summary>{count(left.length, "finding")} left for you</summary>
          <ul class="bullets">
            {#each left as finding (finding)}<li>
                <code>{place(finding)}</code>
                <Prose text={finding.remedy} />
              </li>{/each}
          </ul>
        </details>
      {/if}
      <More items={files} page={20}>
        {#snippet children(page)}
          {#each page as { path, diff, created } (path)}<Diff
              {path}
              {diff}
              note={created ? "new file" : ""}
            />{/each}
        {/snippet}
      </More>
    {/snippet}
  </Loaded>
</Dialog>
