<!-- A row for one place in the project, which opens to show the code around it. -->
<script lang="ts">
  import type { Snippet } from "svelte";
  import { Query } from "../../lib/query.svelte";
  import { call } from "../../lib/shell";
  import Icon from "../../parts/Icon.svelte";
  import Loaded from "../../parts/Loaded.svelte";
  import Source from "../../parts/Source.svelte";

  type Props = {
    folder: string;
    at: { path: string; line: number; end_line?: number; cell: number | null };
    children: Snippet;
    above?: Snippet;
    below?: Snippet;
  };
  let { folder, at, children: summary, above, below }: Props = $props();
  let open = $state(false);

  const excerpt = new Query(() =>
    open ? call("excerpt", { folder, path: at.path, line: at.line, context: 3 }) : undefined,
  );
</script>

<li>
  <button aria-expanded={open} onclick={() => (open = !open)}>
    <Icon name={open ? "opened" : "closed"} size={12} />
    {@render summary()}
    <code class="muted clip place">{at.path}:{at.line}{at.cell ? `, cell ${at.cell}` : ""}</code>
  </button>
  {#if open}
    <div class="stack tight more">
      {@render above?.()}
      <Loaded query={excerpt}>
        {#snippet children({ lines })}<Source {lines} from={at.line} to={at.end_line ?? at.line} />{/snippet}
      </Loaded>
      {@render below?.()}
    </div>
  {/if}
</li>

<style>
  li {
    border-top: 1px solid var(--grid);
  }

  button {
    gap: var(--space-s);
    width: 100%;
    min-height: 38px;
    padding: 0 var(--space-xs);
    border: 0;
    border-radius: 0;
    text-align: left;
  }

  button :global(code) {
    font-weight: 400;
  }

  .place {
    max-width: 30%;
  }

  .more {
    padding: var(--space-xs) 0 var(--space-l) var(--space-xl);
  }
</style>
