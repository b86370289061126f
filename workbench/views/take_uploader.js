// Prefix each selected or dropped file's name with the typed word, before Streamlit uploads it.
export default function ({ data, parentElement }) {
  function labelFiles(files) {
    const typedWord = document.querySelector(data.wordSelector).value;
    // Percent-encode the separator and the characters that are unsafe in a file name.
    const word = typedWord.replace(/[%·"/\\]/g, encodeURIComponent);
    const transfer = new DataTransfer();
    for (const file of files) {
      transfer.items.add(new File([file], word + data.separator + file.name, { type: file.type }));
    }
    return transfer;
  }

  function handleChange({ target }) {
    if (target.closest(data.uploaderSelector)) target.files = labelFiles(target.files).files;
  }

  function handleDrop(event) {
    const hasDirectory = [...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory);
    if (hasDirectory || !event.target.closest(data.uploaderSelector)) return;
    // A drop event's own DataTransfer is read-only, so it is replaced.
    const { files } = labelFiles(event.dataTransfer.files);
    const items = [...files].map((file) => ({ kind: "file", type: file.type, getAsFile: () => file }));
    Object.defineProperty(event, "dataTransfer", { value: { files, items, types: ["Files"] } });
  }

  // Streamlit may call this function again without unmounting the component.
  parentElement.abortController?.abort();
  const abortController = new AbortController();
  parentElement.abortController = abortController;
  const options = { capture: true, signal: abortController.signal };
  document.addEventListener("change", handleChange, options);
  document.addEventListener("drop", handleDrop, options);
  return () => abortController.abort();
}
