// A webcam preview and one button. A finished take is sent to Python as base64.
export default function ({ data, parentElement, setStateValue, setTriggerValue }) {
  const video = parentElement.querySelector("video");
  const button = parentElement.querySelector("button");
  const errorMessage = parentElement.querySelector("p");
  const state = (parentElement.state ??= {});

  async function openCamera() {
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: 640 } });
      video.hidden = false;
      button.textContent = "Record";
      errorMessage.textContent = "";
    } catch (error) {
      errorMessage.textContent = `The camera cannot be used (${error.name}): allow it in the browser.`;
    }
  }

  function startRecording() {
    // The word is read at the start, because the user may type the next one while recording.
    const word = data.wordSelector ? document.querySelector(data.wordSelector).value : "";
    const id = `recording-${Date.now()}`;
    const sendValue = data.wordSelector ? setStateValue : setTriggerValue;
    const recorder = new MediaRecorder(video.srcObject);
    state.recorder = recorder;
    const timer = setTimeout(() => recorder.stop(), 1000 * data.maxSeconds);
    recorder.ondataavailable = ({ data: blob }) => {
      clearTimeout(timer);
      button.textContent = "Record";
      const reader = new FileReader();
      reader.onload = () =>
        sendValue("take", { id, word, type: blob.type, base64: reader.result.split("base64,").pop() });
      reader.readAsDataURL(blob);
    };
    recorder.start();
    button.textContent = "Stop";
  }

  button.onclick = () => {
    if (!video.srcObject) openCamera();
    else if (state.recorder?.state === "recording") state.recorder.stop();
    else startRecording();
  };
  return () => video.srcObject?.getTracks().forEach((track) => track.stop());
}
