// Writing a .zip, and splitting one that is too large for a request. Only the service unpacks. The
// layout is that of section 4.3 of PKWARE's APPNOTE.

const ENTRY = 0x02014b50;
const END = 0x06054b50;
const IN_ZIP64 = 0xffffffff; // The true value is in a longer field elsewhere.
const LONGEST_END = 66_000; // With the archive's comment.
const MOST_MEMBERS = 5000; // With folders, and what a file manager leaves behind.
const DOCUMENT_MEMBERS = ["[Content_Types].xml", "mimetype"];
const HAS_UTF8_NAME = 0x800;
const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

// Each member is a path and its content. Nothing is compressed.
export async function zipOf(members) {
  const now = new Date();
  const time = (now.getHours() << 11) | (now.getMinutes() << 5) | (now.getSeconds() >> 1);
  const date = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  const stored = [];
  const directory = [];
  let offset = 0;
  for (const [path, content] of members) {
    const name = new TextEncoder().encode(path);
    const data = new Blob([content]);
    const crc = crc32(new Uint8Array(await data.arrayBuffer()));
    const header = [...u16(20, HAS_UTF8_NAME, 0, time, date), ...u32(crc, data.size, data.size), ...u16(name.length, 0)];
    stored.push(new Blob([Uint8Array.from([...u32(0x04034b50), ...header]), name, data]));
    // Made on Unix, with the mode of a plain file: Info-ZIP would take a DOS name for a code page's.
    const attributes = [...u16(0, 0, 0), ...u32(0o100644 << 16, offset)];
    directory.push(Uint8Array.from([...u32(ENTRY), ...u16(0x0314), ...header, ...attributes]), name);
    offset += stored.at(-1).size;
  }
  return joined(stored, directory, members.length);
}

// Cut an archive into smaller ones of up to `mostBytes`, with nothing unpacked. Return those, and the
// paths of the members that fit in none. Return null if it is no plain archive.
export async function split(file, mostBytes) {
  const members = await membersOf(file).catch(() => null);
  if (!members || members.some(({ path }) => DOCUMENT_MEMBERS.includes(path))) return null;
  const sizeOf = ({ data, entry }) => data.size + entry.length;
  const groups = [];
  let size = Infinity;
  for (const member of members.filter((each) => sizeOf(each) <= mostBytes)) {
    if (size + sizeOf(member) > mostBytes) {
      groups.push([]);
      size = 0;
    }
    groups.at(-1).push(member);
    size += sizeOf(member);
  }
  const parts = groups.map((group) => {
    let offset = 0;
    for (const { data, entry, offsetAt } of group) {
      entry.set(u32(offset), offsetAt);
      offset += data.size;
    }
    return joined(group.map(({ data }) => data), group.map(({ entry }) => entry), group.length);
  });
  return { parts, tooLarge: members.filter((each) => sizeOf(each) > mostBytes).map(({ path }) => path) };
}

// Each member has its path, its packed data, its entry of the directory, and where that has its offset.
async function membersOf(file) {
  const viewOf = async (blob) => new DataView(await blob.arrayBuffer());
  const tail = await viewOf(file.slice(-LONGEST_END));
  let end = tail.byteLength - 22;
  while (tail.getUint32(end, true) !== END) end--;
  let start = tail.getUint32(end + 16, true);
  if (start === IN_ZIP64) {
    const record = tail.getUint32(end - 12, true);
    start = (await viewOf(file.slice(record, record + 56))).getUint32(48, true);
  }
  const directory = await viewOf(file.slice(start));
  const [short, long] = [(at) => directory.getUint16(at, true), (at) => directory.getUint32(at, true)];
  const members = [];
  for (let at = 0; long(at) === ENTRY && members.length <= MOST_MEMBERS; at += members.at(-1).entry.length) {
    const entry = new Uint8Array(directory.buffer, at, 46 + short(at + 28) + short(at + 30) + short(at + 32));
    const nameEnd = 46 + short(at + 28);
    let offsetAt = 42;
    if (long(at + offsetAt) === IN_ZIP64) {
      let extra = nameEnd;
      while (short(at + extra) !== 1) extra += 4 + short(at + extra + 2);
      offsetAt = extra + 4 + 8 * [20, 24].filter((size) => long(at + size) === IN_ZIP64).length;
    }
    members.push({ path: new TextDecoder().decode(entry.subarray(46, nameEnd)), entry, offsetAt, offset: long(at + offsetAt) });
  }
  if (!members.length || members.length > MOST_MEMBERS) return null;
  members.sort((a, b) => a.offset - b.offset);
  return members.map((member, i) => ({ ...member, data: file.slice(member.offset, members[i + 1]?.offset ?? start) }));
}

function joined(stored, directory, count) {
  const sizes = u32(new Blob(directory).size, new Blob(stored).size);
  const end = Uint8Array.from([...u32(END), ...u16(0, 0, count, count), ...sizes, ...u16(0)]);
  return new Blob([...stored, ...directory, end], { type: "application/zip" });
}

const u16 = (...numbers) => numbers.flatMap((number) => [number & 255, (number >>> 8) & 255]);
const u32 = (...numbers) => numbers.flatMap((number) => u16(number, number >>> 16));

function crc32(bytes) {
  return ~bytes.reduce((crc, byte) => CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8), -1);
}
