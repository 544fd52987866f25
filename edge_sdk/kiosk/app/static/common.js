// A request that fails or is late throws, so a page never goes on showing an old verdict.
export async function get(path, patience = 1500) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response;
}

export async function every(milliseconds, work, onFault) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, milliseconds));
    await work().catch(onFault);
    await pause;
  }
}

export async function showPicture(image, camera, kind) {
  const picture = await (await get(`cameras/${encodeURIComponent(camera)}/${kind}.jpg`)).blob();
  const old = image.src;
  if (picture.size) {
    image.src = URL.createObjectURL(picture);
    URL.revokeObjectURL(old);
    await image.decode();
  }
  image.hidden = !picture.size;
}
